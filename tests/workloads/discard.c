/* Writes 4,321 bytes to /dev/null 90 times: a third each in a child, a thread and itself. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#include "spin.h"
KEEP void *discard(void *unused) {
    static char bytes[4321];
    for (int fd = open("/dev/null", O_WRONLY), i = 0; i < 30; i++)
        if (write(fd, bytes, sizeof bytes) < 0) _exit(1);
    return unused;
}
int main(void) {
    pthread_t thread;
    int child = fork();
    discard(0);
    if (child == 0) return 0;
    return child < 0 || pthread_create(&thread, 0, discard, 0) || pthread_join(thread, 0) || wait(0) < 0;
}
