/* A child that works on its parent's stack, and a parent that spends its time in vfork.
   Only some children live for a whole period. */
#include <sys/wait.h>
#include <unistd.h>
#include "spin.h"
KEEP void child_work(int turn) { BURN(turn % 20 ? 100000 : 4 * MILLION); }
KEEP void spawn(int turn) { if (vfork() == 0) { child_work(turn); _exit(0); } wait(0); AFTER_CALL(); }
int main(void) { for (int i = 0; i < 1500; i++) spawn(i); return 0; }
