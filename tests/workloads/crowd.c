/* Holds IDLE sleeping threads while short busy ones come and go, for SECONDS. It prints a line once
   all the idle ones exist. Arguments: IDLE SECONDS. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include "spin.h"
static void *idle(void *unused) { for (;;) pause(); return unused; }
KEEP void *visit(void *unused) { BURN(5 * MILLION); usleep(20000); return unused; }
int main(int argc, char **argv) {
    pthread_attr_t small;
    pthread_t thread;
    if (argc != 3) return 2;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_attr_setdetachstate(&small, PTHREAD_CREATE_DETACHED);
    for (int i = atoi(argv[1]); i > 0; i--)
        if (pthread_create(&thread, &small, idle, 0)) return 1;
    puts("ready");
    fflush(stdout);
    for (time_t end = time(0) + atoi(argv[2]); time(0) < end; usleep(10000))
        if (pthread_create(&thread, &small, visit, 0)) return 1;
    return 0;
}
