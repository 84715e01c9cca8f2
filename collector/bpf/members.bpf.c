// Keeps the set of the target's threads, which are the threads that pcollect names and all that
// they start.

#include "members.h"

static __always_inline void set_member(__u32 tid, bool is_in) {
    __u64 *word = member_word(tid), bit = 1ULL << tid % 64;
    if (word && is_in)
        __sync_fetch_and_or(word, bit);
    else if (word && (*word & bit))
        __sync_fetch_and_and(word, ~bit);
}

// pcollect runs this first, in its own thread.
SEC("raw_tp")
int find_namespace(void) {
    void *pid = pid_of((void *)bpf_get_current_task());
    own_level = level_of(pid);
    own_namespace = id_at_own_level(pid).pid_namespace;
    return 0;
}

// pcollect runs this for each thread that it attaches to.
SEC("raw_tp")
int add_member(__u64 *arguments) {
    set_member(arguments[0], true);
    return 0;
}

// Every new task sets or clears its bit before it runs, so exits need no program: a reused id never
// keeps its previous owner's bit.
SEC("raw_tp/task_newtask")
int follow_fork(__u64 *arguments) {
    set_member(thread_id((void *)arguments[0]), current_is_member());
    return 0;
}

// For an event on a whole CPU whose stacks the kernel takes.
SEC("perf_event")
int member_sample(void) {
    return current_is_member() ? KEEP_SAMPLE : DROP_SAMPLE;
}
