/* Twenty requests. Only number 13 is slow: it computes, and then sleeps for 200 ms. Each allocates its number in KiB. */
#include <stdlib.h>
#include <unistd.h>
#include "spin.h"

void *volatile kept;

KEEP void usual_work(void) { BURN(MILLION); }
KEEP void rare_work(void) { BURN(40 * MILLION + 1); }
KEEP void between_requests(void) { BURN(4 * MILLION + 2); }

KEEP void handle(long number) {
    kept = malloc(1024 * number);
    usual_work();
    if (number == 13) {
        rare_work();
        usleep(200000);
    }
    free(kept);
    AFTER_CALL();
}

int main(void) {
    for (long number = 1; number <= 20; number++) {
        handle(number);
        between_requests();
    }
}
