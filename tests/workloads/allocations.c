// 1,000 calls of malloc(24) from `small` and 100 of malloc(4096) from `large`, shared out among the
// main thread, two more threads, a forked child and a thread of that child.
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

__attribute__((noinline)) void small(void) { for (int i = 0; i < 200; i++) kept = malloc(24); }
__attribute__((noinline)) void large(void) { for (int i = 0; i < 20; i++) kept = malloc(4096); }
__attribute__((noinline)) void *share(void *unused) { small(); large(); return unused; }

int main(void) {
    pid_t child = fork();
    if (child < 0) return 1;
    pthread_t threads[2];
    int count = child ? 2 : 1, status = 0;
    for (int i = 0; i < count; i++) if (pthread_create(&threads[i], 0, share, 0)) return 1;
    share(0);
    for (int i = 0; i < count; i++) pthread_join(threads[i], 0);
    if (child) waitpid(child, &status, 0);
    return status != 0;
}
