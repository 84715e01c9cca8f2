/* Makes the same system calls on every run: some that fail, a signal, a sleep and a child. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
static void ignore(int signal) { (void)signal; }
int main(void) {
    for (int i = 0; i < 100; i++) close(open(i % 4 ? "/dev/null" : "/absent", O_RDONLY));
    signal(SIGUSR1, ignore);
    raise(SIGUSR1);
    usleep(20000);
    if (fork() == 0) {
        for (int i = 0; i < 7; i++) getppid();
        _exit(0);
    }
    return wait(0) < 0;
}
