// Thread `few` touches 1,000 new pages and thread `many` 3,000. Each makes as many getppid calls, and
// writes as often to `writes`. With an argument, they first wait for a line on stdin.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

volatile long writes;
static pthread_barrier_t go;

static void *touch(void *pages) {
    long count = (long)pages, page = sysconf(_SC_PAGESIZE);
    pthread_setname_np(pthread_self(), count == 1000 ? "few" : "many");
    volatile char *memory = mmap(0, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, count * page, MADV_NOHUGEPAGE);
    pthread_barrier_wait(&go);
    pthread_barrier_wait(&go);
    for (long i = 0; i < count; i++) { memory[i * page] = 1; writes = getppid(); }
    return 0;
}

int main(int argc, char **argv) {
    pthread_t few, many;
    pthread_barrier_init(&go, 0, 3);
    pthread_create(&few, 0, touch, (void *)1000);
    pthread_create(&many, 0, touch, (void *)3000);
    pthread_barrier_wait(&go);
    if (argc > 1) { puts("ready"); fflush(stdout); getchar(); }
    pthread_barrier_wait(&go);
    pthread_join(few, 0);
    pthread_join(many, 0);
    return 0;
}
