// Works out what wakes a thread: the current task, or an interrupt that only borrows its CPU.

#pragma once

#include "arch.h"
#include "members.h"
#include "records.h"

// The target is these cgroups.
SETTING __u32 target_cgroups = 0;
#define MOST_CGROUPS 16

SETTING __u32 offset_irqaction_name = 0;
SETTING __u32 offset_task_files = 0;
SETTING __u32 offset_files_fdt = 0;
SETTING __u32 offset_fdtable_fd = 0;
SETTING __u32 offset_fdtable_max_fds = 0;
SETTING __u32 offset_file_dentry = 0;
SETTING __u32 offset_dentry_parent = 0;
SETTING __u32 offset_dentry_name = 0;

// A wait of at least this length always has its own stack, and its waker's. As
// Switch::LONG_WAIT_NS in formats/src/raw/process.rs.
#define LONG_WAIT_NS 2000000
// A CPU is busy if this many of the target's waits start on it within a window of time.
#define MANY_WAITS 64
#define WINDOW_NS 16000000

struct cpu_state {
    // The waker_kind of each interrupt in progress, in a byte each, with the innermost lowest.
    __u64 interrupts;
    // The task that has just handed a packet to this machine itself.
    __u64 sender;
    // When the current window began, and how many wakers' stacks and waits it has had.
    __u64 window_ns;
    __u32 stacks;
    __u32 waits;
    // This window or the last has had many waits.
    __u32 is_busy;
    // The stack of the thread that is leaving has been put off.
    __u32 puts_off_stack;
    // The stack that the thread which is arriving is to give, if `wakes` is not 0.
    struct stack_owner late_stack;
    char device[16];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_state);
} cpu_states SEC(".maps");

// What is known of a thread's current wait. Threads whose ids differ by a multiple of the number of
// entries share one, and lose it to each other.
struct sleep {
    __u64 since_ns;
    // When and where its waker acted, if that is a thread of the target.
    __u64 waking_ns;
    __u32 waking_cpu;
    struct wakeup wakeup;
};

SETTING __u32 sleep_entries = 1;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct sleep);
} sleeps SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(max_entries, MOST_CGROUPS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} cgroups SEC(".maps");

static __always_inline struct cpu_state *this_cpu(void) {
    __u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&cpu_states, &cpu);
}

static __always_inline void renew_window(struct cpu_state *cpu, __u64 now_ns) {
    __u64 age_ns = now_ns - cpu->window_ns;
    if (age_ns >= WINDOW_NS) {
        cpu->is_busy = cpu->waits >= MANY_WAITS && age_ns < 2 * WINDOW_NS;
        cpu->window_ns = now_ns;
        cpu->stacks = cpu->waits = 0;
    }
}

// The entry of a thread whose waits are recorded.
static __always_inline struct sleep *sleep_of(__u32 tid) {
    __u32 index = tid % sleep_entries;
    bool is_recorded = members_only ? is_member(tid) : tid != 0;
    return is_recorded ? bpf_map_lookup_elem(&sleeps, &index) : 0;
}

static __always_inline void *pointer_at(void *address) {
    void *pointer = 0;
    bpf_probe_read_kernel(&pointer, sizeof pointer, address);
    return pointer;
}

static __always_inline bool current_is_target(__u32 tid) {
    for (__u32 index = 0; index < target_cgroups && index < MOST_CGROUPS; index++)
        if (bpf_current_task_under_cgroup(&cgroups, index) == 1)
            return tid != 0;
    return target_cgroups == 0 && (members_only ? is_member(tid) : tid != 0);
}

// Like current_is_target, but true where a cgroup of the target's is missing from the map.
static __always_inline bool current_may_be_target(void) {
    for (__u32 index = 0; index < target_cgroups && index < MOST_CGROUPS; index++)
        if (bpf_current_task_under_cgroup(&cgroups, index) != 0)
            return true;
    return target_cgroups == 0 ? !members_only || current_is_member()
                               : target_cgroups > MOST_CGROUPS;
}

static __always_inline void describe_waker(struct wakeup *wakeup, struct cpu_state *cpu) {
    void *task = (void *)bpf_get_current_task();
    __u8 interrupt = cpu->interrupts;
    wakeup->waker_pid = wakeup->waker_tid = wakeup->waker_name[0] = 0;
    // A packet on the loopback device is received in a softirq, within the call that sends it.
    if (interrupt != 0 && !(cpu->interrupts == WAKER_NETWORK && cpu->sender == (__u64)task)) {
        wakeup->waker_kind = interrupt;
        if (interrupt == WAKER_DEVICE)
            __builtin_memcpy(wakeup->waker_name, cpu->device, sizeof cpu->device);
        return;
    }
    __u32 tid = thread_id(task);
    if (current_is_target(tid)) {
        wakeup->waker_kind = WAKER_THREAD;
        wakeup->waker_pid = thread_id(pointer_at(task + offset_task_group_leader));
        wakeup->waker_tid = tid;
        return;
    }
    wakeup->waker_kind = WAKER_OTHER_TASK;
    // A program outside pcollect's pid namespace keeps even its name to itself.
    if (tid != 0 || !pointer_at(task + offset_task_mm))
        bpf_get_current_comm(wakeup->waker_name, sizeof wakeup->waker_name);
}

// Notes the name of the file that the current system call works on, if there is one.
static __always_inline void describe_file(struct wakeup *wakeup) {
    wakeup->file[0] = 0;
    struct user_registers *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u32 fd = registers->FIRST_ARGUMENT, count = 0;
    if (!takes_descriptor(registers) || offset_dentry_name == 0)
        return;
    void *table = pointer_at(pointer_at((void *)bpf_get_current_task() + offset_task_files) +
                             offset_files_fdt);
    bpf_probe_read_kernel(&count, sizeof count, table + offset_fdtable_max_fds);
    if (fd >= count)
        return;
    void *file = pointer_at(pointer_at(table + offset_fdtable_fd) + sizeof file * fd);
    void *dentry = pointer_at(file + offset_file_dentry);
    // A socket or a pipe is its own parent.
    if (dentry && pointer_at(dentry + offset_dentry_parent) != dentry)
        bpf_probe_read_kernel_str(wakeup->file, sizeof wakeup->file,
                                  pointer_at(dentry + offset_dentry_name));
}
