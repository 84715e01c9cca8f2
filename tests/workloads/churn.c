/* Three threads stamp 256 scattered words of a 400 KB frame with a new number, again and again,
   and between times spin with that number in r12. With an argument, the parent process is
   stopped for a while, so that a recorder's rings overflow. x86-64 only. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
#include "spin.h"

#define STRIDE 199
static int stops_parent;

KEEP void *stamp(void *first) {
    volatile unsigned long words[256 * STRIDE];
    memset((void *)words, 0, sizeof words);
    for (unsigned long number = (unsigned long)first, left = 1000; left--; number++) {
        for (int i = 0; i < 256; i++) words[i * STRIDE] = number | 0x5747UL << 48;
        __asm__ volatile("mov %0, %%r12; mov $300000, %%ecx; 1: dec %%ecx; jnz 1b; xor %%r12d, %%r12d"
                         : : "m"(words[0]) : "r12", "rcx", "cc");
        if (left == 700 && !first && stops_parent) kill(getppid(), SIGSTOP);
        if (left == 300 && !first && stops_parent) kill(getppid(), SIGCONT);
    }
    return 0;
}

int main(int argc, char **argv) {
    pthread_t threads[3];
    stops_parent = argc > 1 && *argv[1];
    for (long i = 0; i < 3; i++) pthread_create(&threads[i], 0, stamp, (void *)(i << 32));
    for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
    return 0;
}
