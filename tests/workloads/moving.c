/* `moving ROUNDS`: `left` and `right` call `hit` with 0 and 1, at the same depth, while another
   thread keeps moving their thread between CPUs 0 and 1. Each round has two calls of `left`. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>
#include "spin.h"

static volatile int last;

KEEP void hit(int side) { last = side; }
KEEP void left(void) { hit(0); AFTER_CALL(); }
KEEP void right(void) { hit(1); AFTER_CALL(); }

static void *move(void *unused) {
    for (unsigned turn = 0;; turn++) {
        cpu_set_t cpus;
        CPU_ZERO(&cpus);
        CPU_SET(turn % 2, &cpus);
        sched_setaffinity(getpid(), sizeof cpus, &cpus);
        usleep(20);
    }
    return unused;
}

int main(int count, char **arguments) {
    pthread_t mover;
    if (count < 2 || pthread_create(&mover, 0, move, 0)) return 2;
    for (long rounds = atol(arguments[1]); rounds > 0; rounds--) { left(); right(); left(); }
    return 0;
}
