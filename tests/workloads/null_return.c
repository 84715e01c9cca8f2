/* Runs a function on a new x86-64 stack that ends with a null return address. Without an argument it is one that
   never returns, as a coroutine's first function; with one, it is an ordinary function, whose caller is lost. */
#include <stdlib.h>
#include "spin.h"
static _Alignas(16) void *stack[8192];
KEEP void spin(int exits) { BURN(300 * MILLION); if (exits) exit(0); }
KEEP void first(int exits) { spin(exits); abort(); }
KEEP void ordinary(int exits) { spin(exits); AFTER_CALL(); }
int main(int count, char **arguments) {
    (void)arguments;
    __asm__ volatile("mov %0, %%rsp; jmp *%1" ::"r"(&stack[8191]), "r"(count > 1 ? ordinary : first), "D"(1) : "memory");
}
