// Calls one function three times with known arguments, some of them on the stack.
#include <stdio.h>

long total;

__attribute__((noipa)) int mix(int first, double scale, const char *word, short a, short b, short c,
                               short d, long last) {
    int doubled = 2 * first;
    static volatile int calls;
    printf("%d %s\n", doubled, word);
    calls++;
    total += doubled * scale + a + b + c + d + last;
    return -doubled;
}

int main(void) {
    for (int i = 1; i <= 3; i++) mix(i, 0.5, "two words", 1, 2, 3, 4, -70);
    return 0;
}
