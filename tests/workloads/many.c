/* Makes argv[2] threads, processes or mappings, as argv[1] says, and works for a moment in or after each. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include "spin.h"
KEEP void *work(void *unused) { BURN(200000); return unused; }
int main(int argc, char **argv) {
    if (argc < 3) return work(0) != 0;
    int self = open(argv[0], O_RDONLY);
    for (long i = atol(argv[2]); i > 0; i--) {
        pthread_t thread;
        switch (argv[1][0]) {
        case 't': pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); break;
        case 'p': if (fork() == 0) _exit(execl(argv[0], argv[0], (char *)0)); wait(0); break;
        case 'm': mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, self, 0); work(0); break;
        default: work(0);
        }
    }
    return 0;
}
