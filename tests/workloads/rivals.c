/* Two threads, `spinner`, burn 200 ms each on one CPU, and print their id and the percentage of
   their life that they did not run. Then `caller` wakes `sleeper` 50 times. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include "spin.h"
static int calls[2];
static double born;
static double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
static void *spinner(void *unused) {
    pthread_setname_np(pthread_self(), "spinner");
    while (seconds(CLOCK_THREAD_CPUTIME_ID) < 0.2) BURN(MILLION / 10);
    printf("%d %f\n", gettid(), 100 - 100 * 0.2 / (seconds(CLOCK_MONOTONIC) - born));
    return unused;
}
static void *sleeper(void *unused) {
    char byte;
    pthread_setname_np(pthread_self(), "sleeper");
    while (read(calls[0], &byte, 1) == 1) {}
    return unused;
}
int main(void) {
    pthread_t threads[2];
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) || pipe(calls)) return 1;
    pthread_setname_np(pthread_self(), "caller");
    born = seconds(CLOCK_MONOTONIC);
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, spinner, 0);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
    pthread_create(&threads[0], 0, sleeper, 0);
    for (int i = 0; i < 50; i++) {
        usleep(1000);
        if (write(calls[1], "", 1) != 1) return 1;
    }
    close(calls[1]);
    return pthread_join(threads[0], 0);
}
