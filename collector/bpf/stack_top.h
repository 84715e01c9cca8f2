// Finds where a thread's own stack ends.
//
// The kernel does not record that, but each kind of stack has a known address at its top. A wrong
// top costs extra bytes or gives a stack that is marked as cut; it never gives a wrong frame.

#pragma once

#include "workspace.h"

// A program's entry code pops a few words before it starts to push.
#define ENTRY_SLACK 32
// The most that perf_event_open copies.
#define KERNEL_COPY_BYTES (64 << 10)

#define GO_SMALLEST_STACK 2048
// Go's heap holds both stacks and goroutines, so their addresses agree above this many bits.
#define GO_HEAP_BITS 38

// The start of Go's `g`, which has not changed since Go 1.4.
struct goroutine {
    __u64 stack_low, stack_high, other[4];
    // Its `m`, which starts with the address of the `g` that owns the thread's system stack.
    __u64 thread;
};

// A failed read costs a page fault, so addresses far from the stack are not tried.
static __always_inline bool read_go_heap(struct workspace *work, __u64 address, __u32 bytes) {
    return (address ^ work->own_pointer) >> GO_HEAP_BITS == 0 && read_user(work, address, bytes);
}

// Leaves the goroutine at `address` in the workspace's page, if there is one.
static __always_inline bool read_goroutine(struct workspace *work, __u64 address) {
    if (!read_go_heap(work, address, sizeof(struct goroutine)))
        return false;
    struct goroutine *g = (struct goroutine *)work->page;
    __u64 size = g->stack_high - g->stack_low;
    // Go's stacks are aligned, and their sizes are powers of two.
    return g->stack_low % GO_SMALLEST_STACK == 0 && size >= GO_SMALLEST_STACK &&
           (size & (size - 1)) == 0;
}

// Whether the stack is that of the goroutine in the workspace's page.
static __always_inline bool takes_goroutine_top(struct workspace *work) {
    struct goroutine *g = (struct goroutine *)work->page;
    if (work->own_pointer <= g->stack_low || work->own_pointer > g->stack_high)
        return false;
    work->height = g->stack_high - work->own_pointer;
    return true;
}

// Whether `address` is a goroutine, and the stack is its own or its thread's system stack.
static __always_inline bool find_go_top(struct workspace *work, __u64 address) {
    if (!read_goroutine(work, address))
        return false;
    return takes_goroutine_top(work) ||
           (read_go_heap(work, ((struct goroutine *)work->page)->thread, 8) &&
            read_goroutine(work, work->page[0]) && takes_goroutine_top(work));
}

static __always_inline void consider_top(struct workspace *work, __u64 top) {
    if (top - work->own_pointer < work->height)
        work->height = top - work->own_pointer;
}

// What was found within the size limit above the stack pointer.
enum top { NO_TOP, DESCRIPTOR_TOP, STACK_TOP };

// Sets the height.
static __always_inline enum top find_top(struct workspace *work, struct task_struct *task) {
    // The main thread's stack ends where its arguments and environment begin.
    void *mm = MEMBER(void *, task, offset_task_mm);
    work->height = MEMBER(__u64, mm, offset_mm_start_stack) + ENTRY_SLACK - work->own_pointer;
    if (work->height <= stack_bytes || find_go_top(work, work->goroutine))
        return STACK_TOP;
#ifdef TARGET_x86_64
    // Assembly and the vDSO use Go's register for other things; a thread-local has the same value.
    if (read_go_heap(work, MEMBER(__u64, task, offset_task_thread_pointer) - 8, 8) &&
        find_go_top(work, work->page[0]))
        return STACK_TOP;
#endif
    // glibc and musl put a thread's descriptor above its stack. The thread pointer leads there, and
    // with glibc so does clear_child_tid, which serves 32-bit programs too.
    consider_top(work, MEMBER(__u64, task, offset_task_thread_pointer));
    consider_top(work, MEMBER(__u64, task, offset_task_clear_child_tid));
    return work->height <= stack_bytes ? DESCRIPTOR_TOP : NO_TOP;
}

static long note_vma_end(void *task, void *vma, struct capture *capture) {
    (void)task;
    capture->work->vma_end = MEMBER(__u64, vma, offset_vma_end);
    return 0;
}

// Settles the height of a stack with no known top in reach: a very deep one, or a coroutine's.
// bpf_find_vma is slow, and fails while the process changes its mappings, so it is the last resort.
static __always_inline void take_top_from_vma(struct capture *capture, struct task_struct *task) {
    struct workspace *work = capture->work;
    work->vma_end = 0;
    bpf_find_vma(task, work->own_pointer, note_vma_end, capture, 0);
    if (work->vma_end == 0) {
        // In the middle of an exec the stack is gone, and each hole would cost a page fault.
        work->stops_at_hole = true;
    } else if (work->height <= work->vma_end - work->own_pointer) {
        return;
    } else if (work->vma_end - work->own_pointer <= stack_bytes) {
        work->height = work->vma_end - work->own_pointer;
        return;
    }
    // The stack lies in a heap, and most of what follows it is not stack.
    work->height = stack_bytes / 4 > KERNEL_COPY_BYTES ? stack_bytes / 4 : KERNEL_COPY_BYTES;
    work->fragment.flags |= FRAGMENT_FULL;
}
