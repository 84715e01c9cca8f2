/* Spins for good in a signal handler, below a callback from libc in a thread, and says when it is there. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include "spin.h"
KEEP void spin(void) { for (;;) AFTER_CALL(); }
static inline __attribute__((always_inline)) void announce(void) { if (write(1, "ready\n", 6) > 0) spin(); AFTER_CALL(); }
KEEP void handler(int signo) { (void)signo; announce(); AFTER_CALL(); }
KEEP int compare(const void *a, const void *b) { raise(SIGUSR1); return a < b; }
KEEP void *sorter(void *unused) { int values[40] = {0}; qsort(values, 40, sizeof *values, compare); return unused; }
int main(void) {
    pthread_t thread;
    alarm(120);
    signal(SIGUSR1, handler);
    pthread_create(&thread, 0, sorter, 0);
    return pthread_join(thread, 0);
}
