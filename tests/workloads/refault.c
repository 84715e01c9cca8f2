/* Takes as many page faults as its argument says, in `touch`. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include "spin.h"
KEEP void touch(volatile char *page) { *page = 1; }
int main(int argc, char **argv) {
    long size = getpagesize();
    char *page = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long count = argc > 1 ? atol(argv[1]) : 1000; count > 0; count--) {
        touch(page);
        madvise(page, size, MADV_DONTNEED);
    }
    return 0;
}
