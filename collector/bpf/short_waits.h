// Takes the stacks of only some short waits, on a CPU that switches too often to take them all.
//
// A wait's length is unknown when it starts. But a thread's stack stands still while it waits, so
// its copy can be put off until the thread runs again. A long wait then always gets one. A short
// wait gets one by chance, and lends it to the thread's next short waits at the same site. With a
// chance of length / (length + PERIOD), each stack is charged its true time on average.

#pragma once

#include "wakers.h"

// The kernel has the tracepoint at which a thread returns from the scheduler.
SETTING __u32 samples_short_waits = 0;

#define WAIT_PERIOD_NS 4000000
// As Switch::SITES in formats/src/raw/process.rs.
#define SITES 32
// A site has the first of these bits. In a waiter's table, the second says that a stack was lent.
#define IS_SITE (1u << 30)
#define HAS_STACK (1u << 31)

// It starts like a `struct wait_site`.
struct waiter {
    __u32 tid;
    // The site of the current wait, if its stack has been put off; otherwise 0.
    __u32 site;
    __u64 since_ns;
    __u32 sites[SITES];
};

// Indexed like `sleeps`.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct waiter);
} waiters SEC(".maps");

static __always_inline struct waiter *waiter_of(__u32 tid) {
    __u32 index = tid % sleep_entries;
    return tid == 0 ? 0 : bpf_map_lookup_elem(&waiters, &index);
}

// What is cheap to know of where the current thread waits. Waits with one site have the same
// instruction, depth of stack, first argument and state, and so mostly the same stack.
static __always_inline __u32 current_site(__u64 state) {
    const __u64 spread = 0x9e3779b97f4a7c15;
    struct user_registers *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u64 hash = (registers->ip ^ state << 48) * spread;
    hash = (hash >> 32 ^ hash ^ registers->sp) * spread;
    hash = (hash >> 32 ^ hash ^ registers->FIRST_ARGUMENT) * spread;
    return hash >> 34 | IS_SITE;
}

// Returns the site of the current thread's coming wait if its stack is to be put off, or else 0.
static __always_inline __u32 put_off_stack(__u32 tid, __u64 state, __u64 now_ns) {
    struct waiter *waiter = waiter_of(tid);
    if (!waiter || (waiter->tid != tid && waiter->site != 0))
        return 0;
    if (waiter->tid != tid)
        *waiter = (struct waiter){.tid = tid};
    __u32 site = current_site(state), *known = &waiter->sites[site % SITES];
    if ((*known & ~HAS_STACK) != site) {
        *known = site;
        return 0;
    }
    waiter->since_ns = now_ns;
    return waiter->site = site;
}

// Decides whether the thread that gets the CPU is to give the stack that was put off, and notes
// that for the CPU. Returns the wait's site if so, or else 0.
static __always_inline __u32 ask_for_stack(struct cpu_state *cpu, __u32 tid, __u64 now_ns) {
    struct waiter *waiter = waiter_of(tid);
    if (!waiter || waiter->tid != tid || waiter->site == 0)
        return 0;
    __u32 site = waiter->site;
    __u64 length_ns = now_ns - waiter->since_ns;
    bool is_long = length_ns >= LONG_WAIT_NS;
    bool lends = !(waiter->sites[site % SITES] & HAS_STACK) ||
                 (!is_long && bpf_get_prandom_u32() % (length_ns + WAIT_PERIOD_NS) < length_ns);
    if (!is_long && !lends)
        return 0;
    cpu->late_stack = (struct stack_owner){tid, lends ? site : 0};
    return site;
}

// Ends the current thread's wait, and says which stack it is to give, if any. The kernel does not
// always run the program that asks, which runs in another task, so a long wait needs no asking.
static __always_inline struct stack_owner end_wait(struct cpu_state *cpu) {
    __u32 tid = thread_id((void *)bpf_get_current_task());
    struct waiter *waiter = waiter_of(tid);
    struct stack_owner asked = cpu->late_stack;
    cpu->late_stack.wakes = 0;
    if (!waiter || waiter->tid != tid || waiter->site == 0)
        return (struct stack_owner){0};
    waiter->site = 0;
    if (asked.wakes == tid)
        return asked;
    bool is_long = bpf_ktime_get_ns() - waiter->since_ns >= LONG_WAIT_NS;
    return (struct stack_owner){.wakes = is_long ? tid : 0};
}
