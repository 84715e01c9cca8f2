/* tagged TAG [TAG…]: takes TAG as its thread's name, makes the system call that a test traces,
 * sleeps for $NAP microseconds, and then runs itself again with the rest of its arguments. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(int argc, char **argv) {
    prctl(PR_SET_NAME, argv[1]);
    getppid();
    usleep(atoi(getenv("NAP")));
    argv[1] = argv[0];
    return argc > 2 ? execv(argv[0], argv + 1) : 0;
}
