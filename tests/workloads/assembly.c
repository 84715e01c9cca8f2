/* x86-64 assembly with no unwind table: a frameless leaf below a function that uses the frame pointer as a counter. */
#include "spin.h"
void bare_outer(unsigned long rounds);
__asm__(".text\n"
        ".type bare_leaf, @function\n"
        "bare_leaf: mov $3, %ecx\n"
        "1: imul %rax, %rax\n dec %ecx\n jnz 1b\n ret\n"
        ".size bare_leaf, . - bare_leaf\n"
        ".type bare_outer, @function\n"
        "bare_outer: push %rbp\n push %rbx\n sub $40, %rsp\n mov %rdi, %rbp\n"
        "2: call bare_leaf\n push %rax\n imul %rbx, %rbx\n pop %rax\n dec %rbp\n jnz 2b\n"
        "add $40, %rsp\n pop %rbx\n pop %rbp\n ret\n"
        ".size bare_outer, . - bare_outer\n");
KEEP void caller(int size) { volatile char sized[size]; sized[0] = 0; bare_outer(50 * MILLION); sized[0]++; }
int main(int argc, char **argv) { (void)argv; caller(argc * 50); AFTER_CALL(); return 0; }
