// Prints the first bytes of `hit`, where a probe would show: at once, and for each line on stdin.
#include <stdio.h>

__attribute__((noipa)) int hit(int x) { return x + 1; }

int main(void) {
    do {
        hit(1);
        printf("%x\n", *(volatile unsigned *)hit);
        fflush(stdout);
    } while (getchar() == '\n');
    return 0;
}
