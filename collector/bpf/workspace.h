// The state of one stack's copy, and the ranges of memory that it covers.
//
// The state lives in a map, where the verifier does not follow its values. That keeps verification
// to a few milliseconds.

#pragma once

#include "arch.h"
#include "kernel.h"
#include "records.h"

// Memory is compared and sent in aligned blocks of this size.
#define BLOCK_BYTES 128

// What a callback of bpf_loop returns.
enum { CONTINUE, STOP };

// The most that one sample copies.
SETTING __u32 stack_bytes = 0;
// A power of two.
SETTING __u32 shadow_bytes = 0;
SETTING __u32 workspaces_per_cpu = 0;

struct workspace {
    __u64 is_taken;
    // The stack pointer on the thread's own stack, and the goroutine register that goes with it.
    __u64 own_pointer;
    __u64 goroutine;
    __u64 is_32_bit;
    // The bytes from own_pointer to the nearest known top of a stack above it.
    __u64 height;
    __u64 alternate_start;
    __u64 alternate_size;
    __u64 vma_end;
    __u64 stops_at_hole;
    // OCaml's next fiber or 0, its bounds, and whether its stack_info has been copied.
    __u64 fiber;
    __u64 fiber_pointer;
    __u64 fiber_handler;
    __u64 has_fiber_info;
    // How many fibers have been copied.
    __u64 fibers;
    // The bytes that the size limit still allows.
    __u64 budget;
    // The next address to read, and where the current range ends.
    __u64 cursor;
    __u64 end;
    // The range after the current one; next_high is 0 if there is none.
    __u64 next_low;
    __u64 next_high;
    // What bpf_perf_event_output returned for the last fragment.
    __s64 error;
    struct fragment fragment;
    // User memory that has just been read. It follows `fragment` so that both are sent as one.
    __u64 page[PAGE_BYTES / 8];
    // shadow_bytes and a spare page, because the verifier cannot see that a copy stays in one page.
    __u8 shadow[];
};

// pcollect sets the number of entries, and adds the shadow to their size.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct workspace);
} workspaces SEC(".maps");

// What a program shares with its callbacks.
struct capture {
    void *context;
    struct workspace *work;
};

// Reads user memory into the workspace's page. It never waits, so a page that is not in memory
// cannot be read.
static __always_inline bool read_user(struct workspace *work, __u64 address, __u32 bytes) {
    return bpf_probe_read_user(work->page, bytes, (void *)address) == 0;
}

// Makes a stack the next range, as far as the budget goes.
static __always_inline void set_next_range(struct workspace *work, __u64 pointer, __u64 height) {
    __u64 bytes = height + RED_ZONE;
    if (bytes > work->budget) {
        work->fragment.flags |= FRAGMENT_FULL;
        bytes = work->budget;
    }
    work->budget -= bytes;
    work->next_low = pointer - RED_ZONE;
    work->next_high = work->next_low + bytes;
}

// Makes the next range the current one.
static __always_inline void start_next_range(struct workspace *work) {
    work->fragment.low = work->next_low;
    work->fragment.high = work->next_high;
    work->cursor = work->fragment.address = work->next_low & -BLOCK_BYTES;
    work->end = (work->next_high + BLOCK_BYTES - 1) & -BLOCK_BYTES;
    work->next_high = 0;
}
