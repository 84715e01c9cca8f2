// Reports when the target's threads become runnable. A wake-up happens in another task, where the
// target's own events do not see it.

#include "members.h"
#include "records.h"

// By CPU, the events through which wake-ups reach the ring of the context switches.
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} wakeup_outputs SEC(".maps");

static __noinline int send_wakeup(void *context, struct wakeup *wakeup) {
    if (members_only ? is_member(wakeup->tid) : wakeup->tid != 0)
        bpf_perf_event_output(context, &wakeup_outputs, BPF_F_CURRENT_CPU, wakeup, sizeof *wakeup);
    return 0;
}

SEC("raw_tp/sched_wakeup")
int report_wakeup(__u64 *arguments) {
    return send_wakeup(arguments, &(struct wakeup){thread_id((void *)arguments[0]), false});
}

SEC("raw_tp/sched_wakeup_new")
int report_start(__u64 *arguments) {
    return send_wakeup(arguments, &(struct wakeup){thread_id((void *)arguments[0]), true});
}
