/* Works with a copy of the variable SECRET on its stack. */
#include <stdio.h>
#include <stdlib.h>
#include "spin.h"
KEEP void use_secret(const char *secret) {
    __asm__ volatile("" : : "r"(secret) : "memory");
    BURN(60 * MILLION);
}
int main(void) {
    char copy[128];
    snprintf(copy, sizeof copy, "%s", getenv("SECRET"));
    use_secret(copy);
    return 0;
}
