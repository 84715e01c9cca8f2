/* Runs each argument as a program, one after the other, all with the same pid: $PID, if that is set. Needs root. */
#define _GNU_SOURCE
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) {
    pid_t pid = getenv("PID") ? atoi(getenv("PID")) : 0;
    for (int i = 1; i < argc; i++) {
        struct clone_args args = {.exit_signal = SIGCHLD};
        if (pid) { args.set_tid = (uintptr_t)&pid; args.set_tid_size = 1; }
        pid_t child = syscall(SYS_clone3, &args, sizeof args);
        if (child < 0) return 1;
        if (child == 0) { execl(argv[i], argv[i], "100", (char *)0); _exit(127); }
        waitpid(pid = child, 0, 0);
    }
    return 0;
}
