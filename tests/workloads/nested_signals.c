/* A handler that is itself interrupted by a signal. */
#include <signal.h>
#include "spin.h"
KEEP void inner_handler(int signo) { (void)signo; BURN(200 * MILLION); }
KEEP void outer_handler(int signo) { (void)signo; raise(SIGUSR2); AFTER_CALL(); }
KEEP void interrupted(void) { raise(SIGUSR1); AFTER_CALL(); }
int main(void) {
    signal(SIGUSR1, outer_handler);
    signal(SIGUSR2, inner_handler);
    interrupted();
    AFTER_CALL();
    return 0;
}
