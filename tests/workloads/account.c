/* `account FILE COMMAND...` runs the command, and writes to FILE what the kernel says that it used
   with all its children: JSON with the user, system and elapsed nanoseconds. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long long now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long long ns(struct timeval time) { return time.tv_sec * 1000000000LL + time.tv_usec * 1000LL; }

int main(int count, char **arguments) {
    if (count < 3) return 2;
    long long start = now_ns();
    if (!fork()) {
        execvp(arguments[2], arguments + 2);
        _exit(127);
    }
    int status;
    struct rusage usage;
    wait4(-1, &status, 0, &usage);
    long long elapsed = now_ns() - start;
    FILE *file = fopen(arguments[1], "w");
    if (!file) return 2;
    fprintf(file, "{\"user\": %lld, \"system\": %lld, \"elapsed\": %lld}\n", ns(usage.ru_utime), ns(usage.ru_stime), elapsed);
    return status != 0;
}
