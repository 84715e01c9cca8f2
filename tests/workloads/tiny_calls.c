/* Functions so short that most samples fall in a prologue or an epilogue. */
#include "spin.h"
KEEP long third(long x) { __asm__ volatile("" : "+r"(x) :: "rbx", "r12", "r13", "r14", "r15"); return x; }
KEEP long second(long x) { volatile char sized[x % 8 + 1]; sized[0] = 1; return third(x) + sized[0]; }
KEEP long first(long x) { return second(x) + x; }
int main(void) { for (long i = 0; i < 40000000; i++) first(i); return 0; }
