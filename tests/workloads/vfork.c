/* A child that works on its parent's stack, and a parent that spends its time in vfork. */
#include <sys/wait.h>
#include <unistd.h>
#include "spin.h"
KEEP void child_work(void) { BURN(100000); }
KEEP void spawn(void) { if (vfork() == 0) { child_work(); _exit(0); } wait(0); AFTER_CALL(); }
int main(void) { for (int i = 0; i < 1500; i++) spawn(); return 0; }
