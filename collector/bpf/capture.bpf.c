// The programs that run just before the kernel writes a sample.

#include "capture.h"
#include "wakers.h"

SEC("perf_event")
int counter_stack(void *context) {
    if (members_only && !current_is_member())
        return DROP_SAMPLE;
    return copy_stack(context, take_workspace(0, COUNTER_WORKSPACES));
}

SEC("uprobe")
int probe_stack(void *context) {
    return copy_stack(context, take_probe_workspace());
}

// This runs for the system calls of every process.
SEC("tracepoint")
int syscall_stack(void *context) {
    if (!current_may_be_target())
        return KEEP_SAMPLE;
    return copy_stack(context, take_probe_workspace());
}

// These two serve the events whose stacks the kernel copies.
SEC("tracepoint")
int tracepoint_script(void *context) {
    send_script(context, bpf_get_current_task_btf(), true);
    return KEEP_SAMPLE;
}

SEC("uprobe")
int probe_script(void *context) {
    send_script(context, bpf_get_current_task_btf(), true);
    return KEEP_SAMPLE;
}
