// Tells the target's threads from all others, for programs that run in every task.

#pragma once

#include "kernel.h"

// The target is a set of threads. Otherwise it is whatever its events see.
SETTING __u32 members_only = 0;

// The kernel's `struct upid`: a task's id in one pid namespace.
struct namespace_id {
    int number;
    void *pid_namespace;
};

// One bit for each thread id of pcollect's pid namespace. pcollect sets the number of entries.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} members SEC(".maps");

// pcollect's pid namespace, and how deeply it is nested.
void *own_namespace = 0;
__u32 own_level = 0;

static __always_inline void *pid_of(void *task) {
    void *pid = 0;
    bpf_probe_read_kernel(&pid, sizeof pid, task + offset_task_thread_pid);
    return pid;
}

static __always_inline __u32 level_of(void *pid) {
    __u32 level = 0;
    bpf_probe_read_kernel(&level, sizeof level, pid + offset_pid_level);
    return level;
}

static __always_inline struct namespace_id id_at_own_level(void *pid) {
    struct namespace_id id = {0};
    bpf_probe_read_kernel(&id, sizeof id, pid + offset_pid_numbers + own_level * sizeof id);
    return id;
}

// The thread's id as pcollect sees it. It is 0 for the idle task, for a task outside pcollect's pid
// namespace, and for one that has been reaped.
static __always_inline __u32 thread_id(void *task) {
    void *pid = pid_of(task);
    if (!pid || level_of(pid) < own_level)
        return 0;
    struct namespace_id id = id_at_own_level(pid);
    return id.pid_namespace == own_namespace ? id.number : 0;
}

static __always_inline __u64 *member_word(__u32 tid) {
    __u32 index = tid / 64;
    return tid == 0 ? 0 : bpf_map_lookup_elem(&members, &index);
}

static __always_inline bool is_member(__u32 tid) {
    __u64 *word = member_word(tid);
    return word && (*word >> tid % 64 & 1);
}

static __always_inline bool current_is_member(void) {
    return is_member(thread_id((void *)bpf_get_current_task()));
}
