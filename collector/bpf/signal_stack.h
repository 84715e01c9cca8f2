// Follows a signal from an alternate stack back to the thread's own.
//
// The kernel saves the interrupted registers near the top of the alternate stack, below processor
// state whose size varies. So the program searches downwards for them.

#pragma once

#include "workspace.h"

// More than the largest signal frame, which has x86's matrix registers or Arm's widest vectors.
#define SIGNAL_FRAME_BYTES (96 << 10)
#define UCONTEXT_ALIGNMENT 16
#define SS_AUTODISARM (1U << 31)
#define SS_ONSTACK 1
// How far above the stack pointer the signal frame of a disarmed stack is looked for.
#define DISARMED_SEARCH_PAGES 32

// The uc_stack of a 64-bit ucontext_t, which names the alternate stack.
struct uc_stack {
    __u64 start;
    __u32 flags, padding;
    __u64 size;
};
#define UCONTEXT_STACK 16

static __always_inline bool is_on_alternate_stack(struct workspace *work) {
    return work->fragment.stack_pointer - work->alternate_start < work->alternate_size;
}

static long search_ucontext(__u32 step, struct capture *capture) {
    (void)step;
    struct workspace *work = capture->work;
    work->cursor -= UCONTEXT_ALIGNMENT;
    if (work->cursor < work->fragment.stack_pointer)
        return STOP;
    struct uc_stack *stack = (struct uc_stack *)work->page;
    if (!read_user(work, work->cursor + UCONTEXT_STACK, sizeof *stack) ||
        stack->start != work->alternate_start || stack->size != work->alternate_size ||
        !read_user(work, work->cursor, UCONTEXT_STACK_POINTER + 8))
        return CONTINUE;
    work->own_pointer = work->page[UCONTEXT_STACK_POINTER / 8];
    work->goroutine = work->page[UCONTEXT_GOROUTINE / 8];
    return STOP;
}

#ifdef TARGET_x86_64
// The older kind of 32-bit signal frame has no uc_stack, only these registers.
struct sigcontext_32 {
    __u32 segments_and_indexes[7], sp, others[7];
    __u16 cs, cs_padding;
    __u32 flags, sp_at_signal;
    __u16 ss, ss_padding;
};

static long search_sigcontext_32(__u32 step, struct capture *capture) {
    (void)step;
    struct workspace *work = capture->work;
    work->cursor -= sizeof(__u32);
    if (work->cursor < work->fragment.stack_pointer)
        return STOP;
    struct sigcontext_32 *saved = (struct sigcontext_32 *)work->page;
    if (!read_user(work, work->cursor, sizeof *saved) || saved->cs != USER32_CS ||
        saved->ss != USER32_DS || saved->sp != saved->sp_at_signal)
        return CONTINUE;
    work->own_pointer = saved->sp;
    return STOP;
}
#endif

// Makes the alternate stack the current range, and sets own_pointer to the interrupted stack
// pointer, or to 0 if the signal frame is not found.
static __always_inline void leave_alternate_stack(struct capture *capture) {
    struct workspace *work = capture->work;
    __u64 top = work->alternate_start + work->alternate_size;
    set_next_range(work, work->own_pointer, top - work->own_pointer);
    work->cursor = top & -UCONTEXT_ALIGNMENT;
    work->own_pointer = 0;
#ifdef TARGET_x86_64
    if (work->is_32_bit)
        bpf_loop(SIGNAL_FRAME_BYTES / sizeof(__u32), search_sigcontext_32, capture, 0);
    else
#endif
        bpf_loop(SIGNAL_FRAME_BYTES / UCONTEXT_ALIGNMENT, search_ucontext, capture, 0);
    start_next_range(work);
}

// Tries one place in the page at the cursor for the uc_stack of a disarmed stack.
static long try_disarmed_stack(__u32 index, struct capture *capture) {
    struct workspace *work = capture->work;
    __u64 offset = index * UCONTEXT_ALIGNMENT % PAGE_BYTES;
    struct uc_stack *found = (struct uc_stack *)((char *)work->page + offset), stack;
    __u64 address = work->cursor + offset;
    if ((found->flags & ~SS_ONSTACK) != SS_AUTODISARM || address < work->own_pointer ||
        bpf_probe_read_user(&stack, sizeof stack, (void *)address) != 0 ||
        stack.start > work->own_pointer || address - stack.start >= stack.size ||
        stack.start + stack.size - address > SIGNAL_FRAME_BYTES)
        return CONTINUE;
    work->alternate_start = stack.start;
    work->alternate_size = stack.size;
    return STOP;
}

static long search_page_for_disarmed_stack(__u32 index, struct capture *capture) {
    struct workspace *work = capture->work;
    work->cursor = (work->own_pointer & -PAGE_BYTES) + (__u64)index * PAGE_BYTES;
    if (read_user(work, work->cursor, PAGE_BYTES))
        bpf_loop(PAGE_BYTES / UCONTEXT_ALIGNMENT, try_disarmed_stack, capture, 0);
    return work->alternate_size != 0 ? STOP : CONTINUE;
}

// While a handler runs on a stack that was set up with SS_AUTODISARM, the kernel forgets that
// stack, and only the signal frame names it. A handler blocks its own signal, which spares most
// coroutines the search.
static __always_inline void find_disarmed_stack(struct capture *capture, struct task_struct *task) {
    struct workspace *work = capture->work;
    if (work->alternate_size != 0 || MEMBER(__u64, task, offset_task_blocked) == 0)
        return;
    bpf_loop(DISARMED_SEARCH_PAGES, search_page_for_disarmed_stack, capture, 0);
    work->cursor = 0;
}
