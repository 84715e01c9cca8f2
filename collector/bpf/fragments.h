// Reads the chosen ranges page by page, and sends what differs from the shadow.

#pragma once

#include "ocaml.h"
#include "workspace.h"

// By CPU, the events through which fragments reach the ring of the samples.
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} fragment_outputs SEC(".maps");

// Sends the unchanged memory before the cursor, and the first `fresh` bytes of the page.
static __always_inline bool send_fragment(struct capture *capture, __u64 fresh) {
    struct workspace *work = capture->work;
    work->fragment.same = work->cursor - work->fragment.address;
    work->fragment.fresh = fresh;
    work->error = bpf_perf_event_output(capture->context, &fragment_outputs, BPF_F_CURRENT_CPU,
                                        &work->fragment, sizeof work->fragment + fresh);
    if (work->error != 0)
        return false;
    work->fragment.flags &= ~FRAGMENT_FIRST;
    return true;
}

// Sends the unchanged memory before the cursor, if there is any.
static __always_inline bool send_unchanged(struct capture *capture) {
    return capture->work->cursor == capture->work->fragment.address || send_fragment(capture, 0);
}

// How many of the first `bytes` of `page` are left without the blocks at their end that equal the
// shadow's. A stack changes least at its outer end.
static __always_inline __u64 changed_bytes(const __u64 *page, const __u64 *slot, __u64 bytes) {
#pragma clang loop unroll(disable)
    while (bytes >= BLOCK_BYTES) {
        // The barrier keeps the compiler from deriving offsets that the verifier cannot bound.
        asm volatile("" : "+r"(bytes));
        const __u64 *now = (const void *)page + bytes - BLOCK_BYTES;
        const __u64 *before = (const void *)slot + bytes - BLOCK_BYTES;
        __u64 difference = 0;
#pragma clang loop unroll(full)
        for (int word = 0; word < BLOCK_BYTES / 8; word++)
            difference |= now[word] ^ before[word];
        if (difference != 0)
            return bytes;
        bytes -= BLOCK_BYTES;
    }
    return 0;
}

// Deals with the memory from the cursor to the end of its page.
static long send_page(__u32 step, struct capture *capture) {
    (void)step;
    struct workspace *work = capture->work;
    if (work->cursor >= work->end) {
        if (work->next_high == 0)
            next_fiber_range(work);
        if (work->next_high == 0 || !send_unchanged(capture))
            return STOP;
        start_next_range(work);
        return CONTINUE;
    }
    __u64 page_end = (work->cursor | (PAGE_BYTES - 1)) + 1;
    __u64 bytes = (page_end < work->end ? page_end : work->end) - work->cursor;
    asm volatile("" : "+r"(bytes));
    if (bytes > PAGE_BYTES)
        return STOP;

    if (bpf_probe_read_user(work->page, bytes, (void *)work->cursor) != 0) {
        if (work->stops_at_hole) {
            work->fragment.flags &= ~FRAGMENT_FULL;
            return STOP;
        }
        if (!send_unchanged(capture))
            return STOP;
        work->cursor += bytes;
        work->fragment.address = work->cursor;
        return CONTINUE;
    }

    void *slot = work->shadow + ((work->cursor + work->fragment.bias) & (shadow_bytes - 1));
    __u64 fresh = changed_bytes(work->page, slot, bytes);
    if (fresh != 0) {
        if (!send_fragment(capture, fresh))
            return STOP;
        // Only now may the shadow change, or it would run ahead of the reader's.
        bpf_probe_read_kernel(slot, fresh, work->page);
        work->fragment.address = work->cursor + fresh;
    }
    work->cursor += bytes;
    return CONTINUE;
}

// Sends the current range, the next, and those of the fibers.
static __always_inline void send_ranges(struct capture *capture) {
    // Each range may start and end within a page, and moving on to the next takes a step.
    bpf_loop(stack_bytes / PAGE_BYTES + 8 + 6 * MOST_FIBERS, send_page, capture, 0);
    if (capture->work->error == 0) {
        capture->work->fragment.flags |= FRAGMENT_LAST;
        send_fragment(capture, 0);
    }
}
