// Ruby keeps its own stack of values in one native frame at the base of each thread but the main
// one. Hardly any of its pages are in memory, and each of the others would cost a page fault.

#pragma once

#include "recipe.h"
#include "workspace.h"

#define RUBY_STACK_BYTES (1 << 20)
// Room for the frames outside that one, and for the thread's local variables.
#define RUBY_BASE_BYTES (32 << 10)

// If the stack has such a frame, makes the two sides of it the current range and the next.
static __always_inline bool skip_ruby_stack(struct workspace *work, struct task_struct *task) {
    __u64 inner_bytes = work->height - RUBY_STACK_BYTES, top = work->own_pointer + work->height;
    if (work->height <= RUBY_STACK_BYTES || inner_bytes + 2 * RUBY_BASE_BYTES > work->budget)
        return false;
    if (!interpreter_of(task) || read_user(work, top - RUBY_STACK_BYTES / 2, 8))
        return false;
    set_next_range(work, work->own_pointer, inner_bytes);
    start_next_range(work);
    set_next_range(work, top - RUBY_BASE_BYTES, RUBY_BASE_BYTES);
    return true;
}
