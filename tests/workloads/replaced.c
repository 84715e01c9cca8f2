/* Runs two x86-64 functions at one address, one after the other, and at its exit writes a perf map of the second. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include "spin.h"

/* dec rdi; jnz; ret */
static const unsigned char LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
enum { SIZE = 64, NOP = 0x90, CLC = 0xf8 };

static inline void compile_and_run(char *code, int filler) {
    memset(code, filler, SIZE - sizeof LOOP);
    memcpy(code + SIZE - sizeof LOOP, LOOP, sizeof LOOP);
    ((void (*)(unsigned long))code)(1500 * MILLION);
    AFTER_CALL();
}
KEEP void first(char *code) { compile_and_run(code, NOP); }
KEEP void second(char *code) { compile_and_run(code, CLC); }

int main(void) {
    char path[64], *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    first(code);
    second(code);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %x second_jitted\n", (unsigned long)code, SIZE);
    return fclose(map);
}
