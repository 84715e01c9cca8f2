/* `ping_pong MILLISECONDS ROUNDS`: the threads "ping" and "pong" take turns for that long, with
   ROUNDS of work in each turn. Both live for the whole run. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>
#include "spin.h"

static int there[2], back[2];
static unsigned long rounds;

static long now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

KEEP void *answer(void *unused) {
    prctl(PR_SET_NAME, "pong");
    for (char ball; read(there[0], &ball, 1) == 1 && write(back[1], &ball, 1) == 1;) BURN(rounds);
    return unused;
}

int main(int count, char **arguments) {
    pthread_t other;
    if (count < 3 || pipe(there) || pipe(back)) return 2;
    rounds = atol(arguments[2]);
    prctl(PR_SET_NAME, "ping");
    pthread_create(&other, 0, answer, 0);
    char ball = 0;
    for (long end = now_ms() + atol(arguments[1]); now_ms() < end;) {
        if (write(there[1], &ball, 1) != 1 || read(back[0], &ball, 1) != 1) return 1;
        BURN(rounds);
    }
    close(there[1]);
    return pthread_join(other, 0);
}
