/* Stands in for sudo when it is set-uid: becomes root for good, so that the caller cannot signal
   it, and runs its arguments with no environment. */
#define _GNU_SOURCE
#include <unistd.h>

int main(int argc, char **argv) {
    char *environment[] = {0};
    if (argc < 2 || setresgid(0, 0, 0) || setresuid(0, 0, 0)) return 1;
    execve(argv[1], argv + 1, environment);
    return 1;
}
