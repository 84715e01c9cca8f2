/* The program in the golden streams. It has no C library, so that the streams that embed it are small:
   gcc -O2 -g -static -nostdlib -fomit-frame-pointer app.c -o app */
static long counter;
static inline __attribute__((always_inline)) long call(long number, long a, long b, long c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}
static inline __attribute__((always_inline)) void burn(long rounds) {
    while (rounds--) __asm__ volatile("lock incq %0" : "+m"(counter));
}
__attribute__((noinline)) void large(void) { burn(3000000); }
__attribute__((noinline)) void small(void) { burn(1000000); }
__attribute__((noinline)) void nap(void) { call(35, (long)(long[]){0, 20000000}, 0, 0); }
__attribute__((noinline)) void say(long length) { call(1, 1, (long)"golden\n", length); }
__attribute__((noinline)) void work(long round) { large(); small(); nap(); say(round % 2 ? 7 : 3); __asm__ volatile(""); }
void run(void) { for (long round = 0; round < 3; round++) work(round); call(60, 0, 0, 0); }
/* It wipes the auxiliary vector, whose pointer to the vDSO would bring that into the streams. */
__asm__(".globl _start\n.type _start, @function\n_start: .cfi_startproc\n.cfi_undefined rip\n"
        "mov %rsp, %rdi\nmov $48, %ecx\nxor %eax, %eax\nrep stosq\ncall run\nhlt\n.cfi_endproc\n.size _start, . - _start");
