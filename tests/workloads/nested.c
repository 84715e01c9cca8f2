/* `outer` runs 5 times. It sleeps 2 ms itself, and calls `inner` twice, which sleeps 4 ms and
   fails every other time. Then `inner` runs once on its own. */
#include <unistd.h>
#include "spin.h"
KEEP int inner(int fails) { usleep(4000); return fails ? -22 : 0; }
KEEP int outer(void) { usleep(2000); return inner(0) + inner(1) + 22; }
int main(void) {
    int sum = 0;
    for (int i = 0; i < 5; i++) sum += outer();
    return sum + inner(0);
}
