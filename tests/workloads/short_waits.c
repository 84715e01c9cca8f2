/* Sleeps thousands of times a second for 2 s, from functions whose calls differ in nothing but the
   return address. It prints the nanoseconds that each took, and then sleeps in `at_last` for 2 s more. */
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include "spin.h"

static long now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

KEEP long nap(long ns) {
    long start = now_ns();
    nanosleep(&(struct timespec){ns / 1000000000, ns % 1000000000}, 0);
    return now_ns() - start;
}

static volatile long often_ns, seldom_ns, rarely_ns, last_ns;

KEEP void often(void) { often_ns += nap(20000); }
KEEP void seldom(void) { seldom_ns += nap(600000); }
KEEP void rarely(void) { rarely_ns += nap(3000000); }
KEEP void at_last(void) { last_ns += nap(2000000000); }

int main(void) {
    prctl(PR_SET_TIMERSLACK, 1);
    long turn = 0;
    for (long end = now_ns() + 2000000000; now_ns() < end; turn++)
        (turn % 1000 == 999 ? rarely : turn % 10 == 0 ? seldom : often)();
    printf("%ld %ld %ld\n", often_ns, seldom_ns, turn / 1000);
    fflush(stdout);
    at_last();
    return 0;
}
