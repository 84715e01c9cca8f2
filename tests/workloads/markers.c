/* Puts the marker in its first argument into system calls: as written data, and in registers that
 * the calls do not take. Then it opens a path, and works for a moment. */
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include "spin.h"
KEEP void greet(const char *name) { __asm__ volatile("" : : "r"(name) : "memory"); }
int main(int argc, char **argv) {
    long marker, word = 0;
    if (argc < 3) return 2;
    memcpy(&marker, argv[1], sizeof marker);
    int null = open("/dev/null", O_WRONLY);
    syscall(SYS_getpid, marker, marker, marker, marker, marker, marker);
    syscall(SYS_write, null, argv[2], strlen(argv[2]), marker, marker, marker);
    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, marker, marker, marker);
    syscall(SYS_fcntl, null, F_GETFD, marker);
    syscall(SYS_openat, AT_FDCWD, "/no/such/path", O_RDONLY, marker);
    greet("asked-for");
    BURN(60 * MILLION);
    return 0;
}
