/* x86-64 assembly whose table leaves out its pushes, so that it takes a saved zero for the return address. */
#include "spin.h"
void careless(unsigned long rounds);
__asm__(".text\n"
        ".type careless, @function\n"
        "careless: .cfi_startproc\n push %rbx\n push $0\n"
        "1: imul %rax, %rax\n dec %rdi\n jnz 1b\n"
        "pop %rax\n pop %rbx\n ret\n .cfi_endproc\n"
        ".size careless, . - careless\n");
KEEP void caller(void) { careless(300 * MILLION); AFTER_CALL(); }
int main(void) { caller(); AFTER_CALL(); return 0; }
