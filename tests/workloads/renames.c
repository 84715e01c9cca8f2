/* Works under one thread name, then under another. */
#include <sys/prctl.h>
#include "spin.h"
KEEP void early(void) { BURN(100 * MILLION); }
KEEP void late(void) { BURN(100 * MILLION); }
int main(void) { early(); prctl(PR_SET_NAME, "renamed"); late(); AFTER_CALL(); return 0; }
