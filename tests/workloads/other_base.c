/* x86-64 assembly whose unwind table bases the frame on a register other than the stack and frame pointers. */
#include "spin.h"
KEEP void spin(void) { __asm__ volatile("xor %%r12d, %%r12d" ::: "r12"); BURN(200 * MILLION); }
KEEP void between(void) { spin(); AFTER_CALL(); }
void based_on_r12(void);
__asm__(".text\n"
        ".type based_on_r12, @function\n"
        "based_on_r12: .cfi_startproc\n"
        "push %r12\n .cfi_def_cfa_offset 16\n .cfi_offset r12, -16\n"
        "mov %rsp, %r12\n .cfi_def_cfa_register r12\n"
        "sub $300, %rsp\n and $-128, %rsp\n call between\n"
        "mov %r12, %rsp\n .cfi_def_cfa_register rsp\n pop %r12\n .cfi_def_cfa_offset 8\n ret\n"
        ".cfi_endproc\n"
        ".size based_on_r12, . - based_on_r12\n");
int main(void) { based_on_r12(); AFTER_CALL(); return 0; }
