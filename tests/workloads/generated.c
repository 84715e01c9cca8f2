/* Runs a copy of a function in anonymous memory, as a JIT compiler would, and names it
   `compiled_loop`: in a perf map `before` or `after` it runs, in a `jitdump`, or `never`. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include "spin.h"

KEEP __attribute__((section("model"))) void burn(void) { BURN(300 * MILLION); }
extern char __start_model[], __stop_model[];

static void write_map(void *code, size_t size) {
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    dprintf(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644), "%lx %zx compiled_loop\n", (long)code, size);
}

static void write_dump(void *code, size_t size) {
    char path[32], name[] = "compiled_loop";
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t pid = getpid(), time = now.tv_sec * 1000000000UL + now.tv_nsec, address = (uint64_t)code;
    uint64_t header[] = {1UL << 32 | 0x4A695444, 40, pid << 32, time, 0};
    uint64_t load[] = {(56 + sizeof name + size) << 32, time, pid << 32 | pid, address, address, size, 0};
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    FILE *dump = fopen(path, "w+");
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    fwrite(header, sizeof header, 1, dump);
    fwrite(load, sizeof load, 1, dump);
    fwrite(name, sizeof name, 1, dump);
    fwrite(code, size, 1, dump);
    fclose(dump);
}

int main(int argc, char **argv) {
    const char *when = argc > 1 ? argv[1] : "never";
    size_t size = __stop_model - __start_model;
    char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, __start_model, size);
    __builtin___clear_cache(code, code + size);
    if (!strcmp(when, "before")) write_map(code, size);
    if (!strcmp(when, "jitdump")) write_dump(code, size);
    ((void (*)(void))code)();
    if (!strcmp(when, "after")) write_map(code, size);
    return 0;
}
