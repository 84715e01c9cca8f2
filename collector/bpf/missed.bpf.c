// Measures the CPU time of threads that match --name and -u, but exit before pcollect attaches to
// them. Nothing is reported of any other thread.

#include "members.h"
#include "records.h"

// An older process may have used most of its time under another name.
#define YOUTH_NS 1000000000ULL
#define MOST_USERS 16

// The names are an automaton with one bit for each state: see collector/src/bpf/missed.rs.
struct query {
    __u64 entered_by[256];
    __u64 first;
    __u64 looping;
    __u64 last;
    __u32 users[MOST_USERS];
    __u64 user_count;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct query);
} query SEC(".maps");

// A thread has its ids only until it is reaped, and its final CPU time only after that. pcollect
// sets the number of entries of both maps.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct missed_thread);
} exiting SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 1);
    __type(value, struct missed_thread);
} missed SEC(".maps");

// Tasks lie several KiB apart.
static __always_inline __u32 task_key(void *task) {
    return (__u64)task >> 11;
}

static __always_inline bool has_name(struct query *wanted, __u8 *name) {
    __u64 states = wanted->first;
    for (int at = 0; at < NAME_BYTES && name[at]; at++)
        states = (states << 1 & wanted->entered_by[name[at]]) | (states & wanted->looping);
    return !wanted->first || states & wanted->last;
}

static __always_inline bool has_user(struct query *wanted, void *task) {
    void *credentials = 0;
    __u32 user = 0;
    bpf_probe_read_kernel(&credentials, sizeof credentials, task + offset_task_real_cred);
    bpf_probe_read_kernel(&user, sizeof user, credentials + offset_cred_euid);
    for (__u64 at = 0; at < MOST_USERS && at < wanted->user_count; at++)
        if (wanted->users[at] == user)
            return true;
    return wanted->user_count == 0;
}

SEC("raw_tp/sched_process_exit")
int note_exit(__u64 *arguments) {
    void *task = (void *)arguments[0], *leader = 0;
    struct missed_thread thread = {.tid = thread_id(task)};
    __u32 zero = 0, key = task_key(task);
    __u64 start_ns = 0;
    struct query *wanted = bpf_map_lookup_elem(&query, &zero);
    if (!wanted || !thread.tid || is_member(thread.tid))
        return 0;
    bpf_probe_read_kernel(&leader, sizeof leader, task + offset_task_group_leader);
    bpf_probe_read_kernel(&start_ns, sizeof start_ns, leader + offset_task_start_time);
    bpf_probe_read_kernel_str(thread.process_name, NAME_BYTES, leader + offset_task_comm);
    if (bpf_ktime_get_ns() - start_ns > YOUTH_NS || !has_name(wanted, thread.process_name) ||
        !has_user(wanted, task))
        return 0;
    thread.pid = thread_id(leader);
    bpf_probe_read_kernel_str(thread.name, NAME_BYTES, task + offset_task_comm);
    bpf_map_update_elem(&exiting, &key, &thread, BPF_ANY);
    return 0;
}

SEC("raw_tp/sched_process_free")
int report_missed(__u64 *arguments) {
    void *task = (void *)arguments[0];
    __u32 key = task_key(task);
    struct missed_thread *thread = bpf_map_lookup_elem(&exiting, &key);
    if (!thread)
        return 0;
    bpf_probe_read_kernel(&thread->cpu_ns, sizeof thread->cpu_ns, task + offset_task_run_time);
    bpf_map_push_elem(&missed, thread, BPF_ANY);
    bpf_map_delete_elem(&exiting, &key);
    return 0;
}
