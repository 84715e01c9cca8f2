// Reports when the target's threads become runnable. A wake-up happens in another task, where the
// target's own events do not see it.

#include "short_waits.h"

// By CPU, the events through which wake-ups reach the ring of the context switches.
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} wakeup_outputs SEC(".maps");

// Sends what is known of the wait of `task`, and forgets it.
static __always_inline int send_wakeup(void *context, void *task, bool is_new) {
    __u32 tid = thread_id(task);
    struct sleep *sleep = sleep_of(tid);
    if (!sleep)
        return 0;
    struct wakeup *wakeup = &sleep->wakeup;
    if (wakeup->tid != tid)
        *wakeup = (struct wakeup){.tid = tid};
    wakeup->is_new = is_new;
    if (!is_new && wakeup->waker_tid != 0 && sleep->waking_cpu != bpf_get_smp_processor_id()) {
        __u64 delay_ns = bpf_ktime_get_ns() - sleep->waking_ns;
        wakeup->delay_ns = delay_ns < ~0u ? delay_ns : ~0u;
    }
    bool has_text = wakeup->waker_name[0] != 0 || wakeup->file[0] != 0;
    bpf_perf_event_output(context, &wakeup_outputs, BPF_F_CURRENT_CPU, wakeup,
                          has_text ? sizeof *wakeup
                                   : __builtin_offsetof(struct wakeup, waker_name));
    wakeup->tid = 0;
    return 0;
}

static __always_inline void send_site(void *context, __u32 tid, __u32 site) {
    struct wait_site record = {tid, site};
    if (site != 0)
        bpf_perf_event_output(context, &wakeup_outputs, BPF_F_CURRENT_CPU, &record, sizeof record);
}

// The arguments: whether this is a preemption, the two tasks, and from Linux 5.18 the first's
// state.
SEC("raw_tp/sched_switch")
int note_sleep(__u64 *arguments) {
    __u32 tid = thread_id((void *)arguments[1]), site = 0;
    struct sleep *sleep = sleep_of(tid);
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    if (sleep) {
        sleep->since_ns = now_ns;
        // Another CPU may have begun to wake the thread already.
        if (sleep->wakeup.tid != tid)
            sleep->wakeup = (struct wakeup){.tid = tid};
        describe_file(&sleep->wakeup);
        renew_window(cpu, now_ns);
        cpu->is_busy |= ++cpu->waits >= MANY_WAITS;
    }
    if (!samples_short_waits)
        return 0;
    if (sleep && cpu->is_busy && current_is_target(tid))
        site = put_off_stack(tid, (__u8)arguments[0] ? 0 : (__u16)arguments[3], now_ns);
    cpu->puts_off_stack = site != 0;
    send_site(arguments, tid, site);
    __u32 next = thread_id((void *)arguments[2]);
    cpu->late_stack.wakes = 0;
    send_site(arguments, next, ask_for_stack(cpu, next, now_ns));
    return 0;
}

// This may run on the woken thread's CPU, after note_waker has run on the waker's.
SEC("raw_tp/sched_wakeup")
int report_wakeup(__u64 *arguments) {
    return send_wakeup(arguments, (void *)arguments[0], false);
}

SEC("raw_tp/sched_wakeup_new")
int report_start(__u64 *arguments) {
    __u32 tid = thread_id((void *)arguments[0]);
    struct sleep *sleep = sleep_of(tid);
    struct cpu_state *cpu = this_cpu();
    if (!sleep || !cpu)
        return 0;
    // The id's previous owner has lent its stacks to nobody else.
    struct waiter *waiter = samples_short_waits ? waiter_of(tid) : 0;
    if (waiter && waiter->tid == tid)
        waiter->tid = waiter->site = 0;
    sleep->wakeup = (struct wakeup){.tid = tid};
    describe_waker(&sleep->wakeup, cpu);
    return send_wakeup(arguments, (void *)arguments[0], true);
}
