/* Works on a stack made by makecontext. */
#include <ucontext.h>
#include "spin.h"
static char stack[32768];
KEEP void spin(void) { BURN(200 * MILLION); }
KEEP void body(void) { spin(); AFTER_CALL(); }
int main(void) {
    ucontext_t home, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &home;
    makecontext(&coroutine, body, 0);
    return swapcontext(&home, &coroutine);
}
