// Copies the current thread's user stack.
//
// A copy has several ranges of memory: the alternate signal stack or OCaml's fiber if one is in
// use, then the thread's own stack, and then OCaml's other fibers.

#pragma once

#include "fragments.h"
#include "members.h"
#include "recipe.h"
#include "ruby.h"
#include "signal_stack.h"
#include "stack_top.h"

// The kernel never runs a counter's program twice at once on one CPU, so counters need only the
// first of a CPU's workspaces. The program of a uprobe or a system call can be interrupted, and
// preempted by another thread that runs it, so those have the others.
#define COUNTER_WORKSPACES 1
#define PROBE_WORKSPACES 4

// A whole and odd number of pages, so that the threads' biases cover the whole shadow.
#define BIAS_STEP (40503 * PAGE_BYTES)

static __always_inline struct workspace *take_workspace(__u32 first, __u32 count) {
    for (__u32 index = first; index < first + count; index++) {
        __u32 key = bpf_get_smp_processor_id() * workspaces_per_cpu + index;
        struct workspace *work = bpf_map_lookup_elem(&workspaces, &key);
        if (!work)
            return 0;
        work->fragment.workspace = index;
        if (__sync_lock_test_and_set(&work->is_taken, true) == false)
            return work;
    }
    return 0;
}

static __always_inline struct workspace *take_probe_workspace(void) {
    struct workspace *work = take_workspace(COUNTER_WORKSPACES, PROBE_WORKSPACES);
    if (work)
        work->fragment.is_probe = true;
    return work;
}

// Notes the user registers and resets the workspace. Returns false for a kernel thread.
static __always_inline bool start_stack(struct workspace *work, struct task_struct *task) {
    if (!MEMBER(void *, task, offset_task_mm))
        return false;
    struct user_registers *registers = (struct user_registers *)bpf_task_pt_regs(task);
    if (registers->sp < PAGE_BYTES)
        return false;
    work->own_pointer = work->fragment.stack_pointer = registers->sp;
    work->goroutine = registers->GOROUTINE_REGISTER;
#ifdef TARGET_x86_64
    work->is_32_bit = registers->cs == USER32_CS;
#endif
    work->alternate_start = MEMBER(__u64, task, offset_task_sas_ss_sp);
    work->alternate_size = MEMBER(__u64, task, offset_task_sas_ss_size);
    work->fragment.bias = (__u32)bpf_get_current_pid_tgid() * BIAS_STEP;
    work->fragment.flags = FRAGMENT_FIRST;
    work->budget = stack_bytes;
    work->cursor = work->end = work->next_high = work->fragment.address = 0;
    work->fiber = work->fibers = 0;
    work->stops_at_hole = false;
    return true;
}

static __always_inline void choose_ranges(struct capture *capture, struct task_struct *task) {
    struct workspace *work = capture->work;
    enum top top = is_on_alternate_stack(work) ? NO_TOP : find_top(work, task);
    if (!is_on_alternate_stack(work) && find_fibers(work, top != STACK_TOP))
        top = find_top(work, task);
    // A main thread's descriptor is not above its stack, but may be above any mapped memory.
    __u64 ids = bpf_get_current_pid_tgid();
    bool is_main = ids >> 32 == (__u32)ids;
    if (!is_main && !is_on_alternate_stack(work) && skip_ruby_stack(work, task))
        return;
    if (top == NO_TOP || (top == DESCRIPTOR_TOP && is_main)) {
        find_disarmed_stack(capture, task);
        if (is_on_alternate_stack(work)) {
            leave_alternate_stack(capture);
            if (work->own_pointer == 0)
                return;
            top = find_top(work, task);
        }
    }
    if (top == NO_TOP)
        take_top_from_vma(capture, task);
    set_next_range(work, work->own_pointer, work->height);
}

static __always_inline int copy_stack(void *context, struct workspace *work) {
    if (!work)
        return KEEP_SAMPLE;
    struct capture capture = {context, work};
    struct task_struct *task = bpf_get_current_task_btf();
    work->error = 0;
    // The mappings of a task outside pcollect's pid namespace are unknown, so its stack is of no
    // use.
    if (thread_id(task) != 0 && start_stack(work, task)) {
        choose_ranges(&capture, task);
        send_ranges(&capture);
        send_script(context, task, work->fragment.is_probe);
    }
    asm volatile("" ::: "memory");
    work->is_taken = false;
    // If a fragment did not fit, the sample without a stack tells pcollect which event lost it.
    return KEEP_SAMPLE;
}
