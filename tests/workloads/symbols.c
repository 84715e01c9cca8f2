/* Symbols of every awkward kind: aliases, an IFUNC, imports, static data and bare assembly. */
#include <unistd.h>
#include "spin.h"

long counters[8];
int initialised = 7;

KEEP int __internal_tally(int n) { return counters[n]++; }
int tally(int) __attribute__((weak, alias("__internal_tally")));
static int t(int) __attribute__((used, alias("__internal_tally")));

static int chosen(void) { return initialised; }
static int (*choose_version(void))(void) { return chosen; }
static int pick(void) __attribute__((ifunc("choose_version")));

static KEEP int hidden(int n) { return n * initialised; }

__asm__(".text\n"
        ".globl bare\n"
        "bare: nop; nop; ret\n"
        /* Only the unwind table knows that another function starts here. */
        ".cfi_startproc; nop; ret; .cfi_endproc\n"
        ".type sized, @function\n"
        "sized: nop\n"
        "inside: nop; ret\n"
        ".size sized, . - sized\n"
        "nop; ret\n");

int main(int count, char **words) {
    /* A function that is called and also has its address taken gets a stub in .plt.got. */
    pid_t (*volatile pointer)(void) = getppid;
    return tally(count) + pick() + hidden(count) + getpid() + getppid() + pointer();
}
