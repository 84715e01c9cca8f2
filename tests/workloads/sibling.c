/* Prints a thread's id and waits for a line. Then the first thread loads the library that the other runs. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include "spin.h"
static void (*volatile entry)(void);
KEEP void *worker(void *unused) {
    dprintf(1, "%d\n", gettid());
    while (!entry) usleep(1000);
    entry();
    AFTER_CALL();
    return unused;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, worker, 0);
    getchar();
    entry = dlsym(dlopen("./plugin.so", RTLD_NOW), "entry");
    return pthread_join(thread, 0);
}
