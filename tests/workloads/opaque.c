/* Like chain.c, but no instructions show the frame of `middle`: a jump through a register leads to its call, and
   another away from it. */
#include "spin.h"
KEEP void spin(void) { BURN(300 * MILLION); }
KEEP void middle(void) {
    void *volatile labels[] = {&&call, &&done};
    goto *labels[0];
call:
    spin();
    goto *labels[1];
done:
    AFTER_CALL();
}
KEEP void outer(int size) { volatile char sized[size]; sized[0] = 0; middle(); sized[0]++; }
int main(int count, char **arguments) { (void)arguments; outer(count * 50); AFTER_CALL(); return 0; }
