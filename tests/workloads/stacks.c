/* Builds a stack to order: `stacks MILLISECONDS STEP...`. Each step is a function that calls the
   next, and the last one, `spin` or `nap`, uses up the time. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include "spin.h"

/* SS_AUTODISARM, which the C library's headers lack. */
#define AUTODISARM (int)(1U << 31)
#define DEPTH 1500
#define SIGNAL_STACK_BYTES (256 << 10)
#define COROUTINE_STACK_BYTES (512 << 10)

typedef void Step(void);
static long milliseconds;
static char **words;
static Step *next_step(void);
/* Keeps the compiler from shrinking an array to the elements that are used. */
#define ESCAPE(array) __asm__ volatile("" : : "r"(array) : "memory")
#define NEXT() do { next_step()(); AFTER_CALL(); } while (0)

static long long used_milliseconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000LL + used.tv_nsec / 1000000;
}

KEEP void spin(void) {
    for (long long end = used_milliseconds() + milliseconds; used_milliseconds() < end;) BURN(MILLION);
}

KEEP void nap(void) {
    for (long left = milliseconds; left > 0; left -= 10) nanosleep(&(struct timespec){0, 10000000}, 0);
}

/* About 150 KB in small frames. */
KEEP void deep(void) {
    static int depth;
    char pad[80];
    ESCAPE(pad);
    if (++depth % DEPTH) deep(); else NEXT();
    ESCAPE(pad);
}

KEEP void large(void) {
    char buffer[120000];
    memset(buffer, 1, sizeof buffer);
    ESCAPE(buffer);
    NEXT();
    ESCAPE(buffer);
}

/* Leaves pages that are not in memory between its frame and the next. */
KEEP void roomy(void) { char buffer[100000]; ESCAPE(buffer); NEXT(); ESCAPE(buffer); }

KEEP void *worker(void *unused) { NEXT(); return unused; }
KEEP void thread(void) {
    pthread_attr_t attributes;
    pthread_t id;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 4 << 20);
    pthread_create(&id, &attributes, worker, 0);
    pthread_join(id, 0);
}

KEEP void child(void) { if (fork()) wait(0); else { NEXT(); _exit(0); } }

KEEP void handler(int signo) { (void)signo; NEXT(); }
static void raise_on(void *stack, int stack_flags, int flags) {
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_flags = stack_flags, .ss_size = SIGNAL_STACK_BYTES}, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK | flags}, 0);
    raise(SIGUSR1);
    AFTER_CALL();
}
KEEP void alternate(void) { raise_on(malloc(SIGNAL_STACK_BYTES), 0, 0); AFTER_CALL(); }
/* The kernel forgets this alternate stack while the handler runs. */
KEEP void disarmed(void) { raise_on(malloc(SIGNAL_STACK_BYTES), AUTODISARM, 0); AFTER_CALL(); }
/* Its alternate stack is a part of the thread's own, and its signal frame is of the other kind. */
KEEP void embedded(void) { char stack[SIGNAL_STACK_BYTES]; raise_on(stack, 0, SA_SIGINFO); AFTER_CALL(); }

#ifdef __GLIBC__
#include <ucontext.h>
KEEP void resumed(void) { NEXT(); }
/* Its stack has a mapping to itself, far from anything that the thread's descriptor leads to. */
KEEP void coroutine(void) {
    ucontext_t here, there;
    char *room = mmap(0, 16 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(room, COROUTINE_STACK_BYTES, PROT_READ | PROT_WRITE);
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = room, .ss_size = COROUTINE_STACK_BYTES};
    there.uc_link = &here;
    makecontext(&there, resumed, 0);
    swapcontext(&here, &there);
}
#endif

KEEP static Step *next_step(void) {
    const char *word = *words ? *words++ : "";
#define STEP(name) if (!strcmp(word, #name)) return name
    STEP(spin); STEP(nap); STEP(deep); STEP(large); STEP(roomy);
    STEP(thread); STEP(child); STEP(alternate); STEP(embedded); STEP(disarmed);
#ifdef __GLIBC__
    STEP(coroutine);
#endif
    exit(2);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    milliseconds = atol(argv[1]);
    words = argv + 2;
    NEXT();
    return 0;
}
