// A child of the command forks 200 short grandchildren on one CPU, where the kernel likes to swap
// the counters of parent and child. `hit` runs 400 times.
#define _GNU_SOURCE
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noipa)) void hit(void) {}

int main(void) {
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    if (fork()) return wait(0) < 0;
    for (int i = 0; i < 200; i++) {
        if (!fork()) { hit(); _exit(0); }
        wait(0);
        hit();
    }
    return 0;
}
