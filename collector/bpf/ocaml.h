// Finds the stacks of OCaml 5, which runs its own code on fibers in the heap, and C on the thread's
// stack. Its unwind tables lead from each stack to the next, so all of them are copied.

#pragma once

#include "workspace.h"

// Nested effect handlers past this many are not copied.
#define MOST_FIBERS 64
// OCaml's default limit.
#define LARGEST_FIBER (1UL << 30)
// A C function that allocates nothing is called without saving the fiber's stack pointer, so the
// copy starts this far below the one that was saved last.
#define UNSAVED_FIBER_BYTES (32 << 10)
#define OCAML_THREADS 1024

// The start of OCaml's caml_domain_state, which its code keeps in the same register as Go's does
// the goroutine.
struct domain_state {
    __u64 young_limit, young_ptr, young_start, young_end, young_trigger;
    __u64 current_stack, exn_handler, action_pending, c_stack;
};

// The start of OCaml's stack_info, which lies below a fiber's stack.
struct stack_info {
    __u64 sp, exception_ptr, handler;
};

// It lies above the stack.
struct stack_handler {
    __u64 handle_value, handle_exn, handle_effect, parent;
};

// C code uses that register for other things, so a thread's domain is remembered.
struct ocaml_thread {
    __u64 tid, domain;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, OCAML_THREADS);
    __type(key, __u32);
    __type(value, struct ocaml_thread);
} ocaml_threads SEC(".maps");

// Leaves the domain at `address` in the workspace's page, if there is one.
static __always_inline bool read_domain(struct workspace *work, __u64 address) {
    struct domain_state *domain = (struct domain_state *)work->page;
    // A failed read costs a page fault, so what cannot be the address of an allocation is not
    // tried.
    return address % 16 == 0 && address >= 1 << 20 && address >> 48 == 0 &&
           read_user(work, address, sizeof *domain) && domain->young_start % PAGE_BYTES == 0 &&
           domain->young_start != 0 && domain->young_start < domain->young_end &&
           domain->young_end - domain->young_start <= LARGEST_FIBER &&
           domain->young_trigger - domain->young_start <= domain->young_end - domain->young_start &&
           domain->c_stack != 0;
}

// Notes the bounds of the fiber at `address`, and makes it the next to be copied.
static __always_inline bool take_fiber(struct workspace *work, __u64 address) {
    struct stack_info *info = (struct stack_info *)work->page;
    work->fiber = 0;
    if (address == 0 || !read_user(work, address, sizeof *info) ||
        info->handler - address > LARGEST_FIBER || info->sp - address > info->handler - address)
        return false;
    work->fiber = address;
    work->fiber_pointer = info->sp;
    work->fiber_handler = info->handler;
    work->has_fiber_info = false;
    return true;
}

// Makes the current fiber's stack the next range, and its parent the current fiber.
static __always_inline void leave_fiber(struct workspace *work) {
    struct stack_handler *handler = (struct stack_handler *)work->page;
    set_next_range(work, work->fiber_pointer,
                   work->fiber_handler + sizeof *handler - work->fiber_pointer);
    bool has_parent = ++work->fibers < MOST_FIBERS && work->budget != 0 &&
                      read_user(work, work->fiber_handler, sizeof *handler);
    take_fiber(work, has_parent ? handler->parent : 0);
}

// Sets the next range if a fiber is left: first its stack_info, which the tables read, and then
// its stack.
static __always_inline void next_fiber_range(struct workspace *work) {
    if (work->fiber == 0)
        return;
    if (work->has_fiber_info) {
        leave_fiber(work);
    } else {
        set_next_range(work, work->fiber + RED_ZONE, sizeof(struct stack_info) - RED_ZONE);
        work->has_fiber_info = true;
    }
}

// Looks for OCaml's fibers. `may_be_in_fiber` says that the stack is no other known kind. Returns
// whether it is a fiber's: that is then the current range, and own_pointer leads to the C stack.
static __always_inline bool find_fibers(struct workspace *work, bool may_be_in_fiber) {
    struct domain_state *domain = (struct domain_state *)work->page;
    __u32 tid = bpf_get_current_pid_tgid(), key = tid % OCAML_THREADS;
    struct ocaml_thread *thread = bpf_map_lookup_elem(&ocaml_threads, &key);
    if (!thread)
        return false;
    __u64 address = work->goroutine;
    if (!may_be_in_fiber || !read_domain(work, address)) {
        address = thread->domain;
        if (thread->tid != tid || !read_domain(work, address))
            return false;
    }
    __u64 c_stack = domain->c_stack;
    if (!take_fiber(work, domain->current_stack))
        return false;
    if (work->own_pointer - work->fiber > work->fiber_handler - work->fiber) {
        __u64 room = work->fiber_pointer - work->fiber;
        work->fiber_pointer -= room < UNSAVED_FIBER_BYTES ? room : UNSAVED_FIBER_BYTES;
        return false;
    }
    thread->tid = tid;
    thread->domain = address;
    work->fiber_pointer = work->own_pointer;
    leave_fiber(work);
    start_next_range(work);
    work->own_pointer = c_stack;
    return true;
}
