/* Preloaded, puts the time of day an hour ahead once the file "step" exists. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && access("step", F_OK) == 0) time->tv_sec += 3600;
    return result;
}
