/* Two threads increment counters: neighbouring ones, or with -DPADDED ones a cache line apart,
   or with -DSHARED the same one. Each also updates a line of its own. */
#include <pthread.h>
#include <time.h>
#include "spin.h"
#ifdef PADDED
#define STRIDE 16
#elif defined SHARED
#define STRIDE 0
#else
#define STRIDE 1
#endif
volatile long counters[32] __attribute__((aligned(64)));
volatile long private_lines[2][16] __attribute__((aligned(64)));
static pthread_barrier_t start;
KEEP void *increment(void *argument) {
    long index = (long)argument;
    struct timespec used;
    pthread_barrier_wait(&start);
    do {
        for (int i = 0; i < 100000; i++) {
            counters[index * STRIDE]++;
            private_lines[index][0]++;
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    } while (used.tv_sec == 0 && used.tv_nsec < 250 * (long)MILLION);
    return 0;
}
int main(void) {
    pthread_t threads[2];
    pthread_barrier_init(&start, 0, 2);
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], 0, increment, (void *)i);
    for (long i = 0; i < 2; i++) pthread_join(threads[i], 0);
    return 0;
}
