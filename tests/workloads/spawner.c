/* Keeps starting threads until a byte arrives on stdin; then each calls getppid 10 times, and the
   total is printed. The first line says that it has begun. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <poll.h>
#include <unistd.h>
enum { FIRST = 200, MOST = 1500, CALLS = 10 };
static sem_t go;
static void *call(void *unused) {
    while (sem_wait(&go)) {}
    for (int i = 0; i < CALLS; i++) getppid();
    return unused;
}
int main(void) {
    static pthread_t threads[MOST];
    pthread_attr_t small;
    struct pollfd input = {0, POLLIN, 0};
    int count = 0;
    sem_init(&go, 0, 0);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    while (count < FIRST || !poll(&input, 1, count < MOST ? 1 : -1)) {
        if (pthread_create(&threads[count++], &small, call, 0)) return 1;
        if (count == FIRST) { puts("ready"); fflush(stdout); }
    }
    for (int i = 0; i < count; i++) sem_post(&go);
    for (int i = 0; i < count; i++) pthread_join(threads[i], 0);
    printf("%d\n", count * CALLS);
    return 0;
}
