/* Unloads a library, and then generates x86-64 code at the address where that library had its own. */
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include "spin.h"

/* dec rdi; jnz; ret */
static const unsigned char LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};

int main(void) {
    void *library = dlopen("./chain.so", RTLD_NOW);
    char *code = dlsym(library, "spin");
    dlclose(library);
    void *page = (void *)((unsigned long)code & ~4095UL);
    mmap(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    memcpy(code, LOOP, sizeof LOOP);
    ((void (*)(unsigned long))code)(1000 * MILLION);
    AFTER_CALL();
}
