/* Assembly with no unwind table: a frameless leaf below a function that uses the frame pointer as a counter. */
#include "spin.h"
void bare_outer(unsigned long rounds);
#ifdef __aarch64__
__asm__(".text\n"
        ".type bare_leaf, %function\n"
        "bare_leaf: mov w1, #3\n"
        "1: mul x0, x0, x0\n subs w1, w1, #1\n b.ne 1b\n ret\n"
        ".size bare_leaf, . - bare_leaf\n"
        ".type bare_outer, %function\n"
        "bare_outer: stp x19, x30, [sp, #-48]!\n str x29, [sp, #32]\n mov x29, x0\n"
        "2: bl bare_leaf\n sub sp, sp, #16\n mul x19, x19, x19\n add sp, sp, #16\n subs x29, x29, #1\n b.ne 2b\n"
        "ldr x29, [sp, #32]\n ldp x19, x30, [sp], #48\n ret\n"
        ".size bare_outer, . - bare_outer\n");
#else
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
#endif
KEEP void caller(int size) { volatile char sized[size]; sized[0] = 0; bare_outer(50 * MILLION); sized[0]++; }
int main(int argc, char **argv) { (void)argv; caller(argc * 50); AFTER_CALL(); return 0; }
