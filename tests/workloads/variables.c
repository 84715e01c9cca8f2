/* Parameters and locals of known types and places, for probes. */
#include <stddef.h>
#include "spin.h"

volatile long sink;

KEEP long measure(const char *text, size_t size, short step, double scale, int *out, int e, int f,
                  int on_stack) {
    static int calls;
    long total = size * step + *text + scale + e + f + on_stack + calls++;
    sink = total; /* STORE */

    *out = 1;
    return total;
}

static inline __attribute__((always_inline)) void note(int value) {
    sink = value; /* NOTE */
}

int main(int count, char **words) {
    int out;
    note(count);
    measure(*words, count, count, count, &out, count, count, count);
    note(42);
    return 0;
}
