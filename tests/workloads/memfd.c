/* Runs a file from memory, and deletes it. Arguments: `exec` or `load`, then the file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>
int main(int argc, char **argv, char **environment) {
    char path[32];
    int memory = memfd_create("program", MFD_CLOEXEC);
    if (argc < 3 || sendfile(memory, open(argv[2], O_RDONLY), NULL, 1 << 30) <= 0) return 1;
    unlink(argv[2]);
    if (argv[1][0] == 'e') return fexecve(memory, argv + 2, environment);
    snprintf(path, sizeof path, "/proc/self/fd/%d", memory);
    ((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "entry"))();
    return 0;
}
