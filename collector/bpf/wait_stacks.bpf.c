// Takes the stacks that belong to waits: those of wakers, and where short waits are sampled, those
// of the waiting threads too.

#include "capture.h"
#include "short_waits.h"

// The last of a CPU's workspaces, if the programs copy these stacks. A waker is never in an
// interrupt, nor in the scheduler, so it can share that with the thread that has just been resumed.
SETTING __u32 waker_workspace = 0;

// Of the wakers of short waits, each CPU takes only so many stacks in a window, which bounds their
// cost.
#define WAKERS_STACKS 16
#define WAKERS_STACKS_IF_BUSY 4

// By CPU, the events whose samples are these stacks.
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} waker_outputs SEC(".maps");

static __always_inline bool send_sample(void *context, struct stack_owner owner) {
    return bpf_perf_event_output(context, &waker_outputs, BPF_F_CURRENT_CPU, &owner,
                                 sizeof owner) == 0;
}

static __always_inline bool takes_waker_stack(struct cpu_state *cpu, struct sleep *sleep) {
    __u64 now_ns = bpf_ktime_get_ns();
    renew_window(cpu, now_ns);
    return now_ns - sleep->since_ns >= LONG_WAIT_NS ||
           cpu->stacks++ < (cpu->is_busy ? WAKERS_STACKS_IF_BUSY : WAKERS_STACKS);
}

SEC("raw_tp/sched_waking")
int note_waker(__u64 *arguments) {
    __u32 tid = thread_id((void *)arguments[0]);
    struct sleep *sleep = sleep_of(tid);
    struct cpu_state *cpu = this_cpu();
    if (!sleep || !cpu)
        return 0;
    if (sleep->wakeup.tid != tid)
        *sleep = (struct sleep){.wakeup.tid = tid};
    describe_waker(&sleep->wakeup, cpu);
    __u32 waker = sleep->wakeup.waker_tid;
    if (waker == 0)
        return 0;
    if (waker != tid && takes_waker_stack(cpu, sleep)) {
        if (waker_workspace != 0)
            copy_stack(arguments, take_workspace(waker_workspace, 1));
        send_sample(arguments, (struct stack_owner){.wakes = tid});
    }
    sleep->waking_ns = bpf_ktime_get_ns();
    sleep->waking_cpu = bpf_get_smp_processor_id();
    return 0;
}

// For the off-CPU event where short waits are sampled. The kernel walks its call chains before it
// runs a program, so that event has none, and the sample is written through another.
SEC("perf_event")
int leaving_stack(void *context) {
    struct cpu_state *cpu = this_cpu();
    if (!cpu || cpu->puts_off_stack)
        return DROP_SAMPLE;
    copy_stack(context, take_workspace(0, COUNTER_WORKSPACES));
    // If the ring is full, the event's own sample counts the loss.
    return send_sample(context, (struct stack_owner){0}) ? DROP_SAMPLE : KEEP_SAMPLE;
}

// The thread is still in the scheduler, on the CPU that it has just got.
SEC("raw_tp/sched_exit_tp")
int late_stack(void *context) {
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    struct stack_owner owner = end_wait(cpu);
    if (owner.wakes == 0)
        return 0;
    copy_stack(context, take_workspace(waker_workspace, 1));
    struct waiter *waiter = waiter_of(owner.wakes);
    if (send_sample(context, owner) && waiter && owner.lends_to != 0)
        waiter->sites[owner.lends_to % SITES] = owner.lends_to | HAS_STACK;
    return 0;
}
