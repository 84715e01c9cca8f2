/* A JIT compiler for x86-64 that puts two functions at one address, one after the other, and describes them in a
   jitdump (argument "dump", or "buffered" to flush it only at exit) or in a perf map ("map"). */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include "spin.h"
/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
static uint64_t now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000UL + t.tv_nsec; }
KEEP void first_work(void) { BURN(400 * MILLION); }
KEEP void second_work(void) { BURN(400 * MILLION); }
KEEP void compile_and_run(FILE *out, char mode, void *code, const char *name, void (*work)(void)) {
    memcpy(code, CODE, sizeof CODE);
    uint64_t load[] = {(56 + strlen(name) + 1 + sizeof CODE) << 32, now(), getpid(), (uint64_t)code, (uint64_t)code, sizeof CODE, 0};
    if (mode == 'm') {
        fprintf(out, "%lx %zx %s\n", (unsigned long)code, sizeof CODE, name);
    } else {
        fwrite(load, sizeof load, 1, out);
        fwrite(name, strlen(name) + 1, 1, out);
        fwrite(CODE, sizeof CODE, 1, out);
    }
    if (mode != 'b') fflush(out);
    ((void (*)(void (*)(void)))code)(work);
    AFTER_CALL();
}
int main(int argc, char **argv) {
    char mode = argv[argc - 1][0], path[64];
    snprintf(path, sizeof path, mode == 'm' ? "/tmp/perf-%d.map" : "jit-%d.dump", getpid());
    FILE *out = fopen(path, "w+");
    if (mode != 'm') {
        uint64_t header[] = {0x14a695444, 40 | 62UL << 32, (uint64_t)getpid() << 32, now(), 0};
        fwrite(header, sizeof header, 1, out);
        fflush(out);
        mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(out), 0);
    }
    void *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    compile_and_run(out, mode, code, "first_jitted", first_work);
    compile_and_run(out, mode, code, "second_jitted", second_work);
    return fclose(out);
}
