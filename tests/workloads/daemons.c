/* Waits until it is watched, then calls getppid 2,100 times: 100 itself, and 100 in each of 20
   grandchildren whose parents exit at once. */
#include <sys/wait.h>
#include <unistd.h>

static void call(void) {
    for (int count = 0; count < 100; count++) getppid();
}

int main(void) {
    usleep(500000);
    call();
    for (int count = 0; count < 20; count++) {
        if (fork() == 0) {
            if (fork() == 0) {
                usleep(200000);
                call();
            }
            return 0;
        }
        wait(0);
    }
    return 0;
}
