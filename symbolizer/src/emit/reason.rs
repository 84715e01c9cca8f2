//! Reads the names in a kernel stack: what a thread sleeps for, and where a wake-up was made.

use perfpipe_formats::named::{ModuleKind, Reason, StackId, Tables};

/// Parts of the names of kernel functions. The outermost function that has one decides, so that a
/// page fault is not taken for the read that serves it.
const REASONS: &[(Reason, &[&str])] = &[
    (Reason::PageFault, &["page_fault", "do_mem_abort", "handle_mm_fault"]),
    (
        Reason::Poll,
        &["ep_poll", "epoll_wait", "do_select", "sys_select", "sys_poll", "io_cqring_wait"],
    ),
    (Reason::Sleep, &["nanosleep", "sys_pause", "sigsuspend", "sigtimedwait"]),
    (Reason::Pipe, &["pipe_read", "pipe_write", "pipe_wait", "fifo_open"]),
    (
        Reason::Network,
        &["sock_read", "sock_write", "sock_recv", "sock_send", "sys_recv", "sys_send"],
    ),
    (Reason::Network, &["sys_accept", "sys_connect", "sk_wait_", "sk_stream_wait"]),
    (Reason::Child, &["do_wait", "sys_wait", "kernel_wait", "vfork"]),
    (
        Reason::Disk,
        &["fsync", "fdatasync", "sys_sync", "io_schedule", "_completion_io", "bio_wait"],
    ),
    (Reason::Disk, &["jbd2_", "xlog_", "balance_dirty_pages", "folio_wait", "wait_on_page"]),
    (
        Reason::Lock,
        &["futex", "semtimedop", "sys_flock", "fcntl_setlk", "mutex_lock", "rwsem_down"],
    ),
];

/// The kernel's part of `stack`, innermost first: each function, and the stack that ends there.
fn kernel_frames(stack: StackId, tables: &Tables) -> impl Iterator<Item = (&str, StackId)> {
    std::iter::successors(Some(stack), |&stack| Some(tables.parent(stack)))
        .take_while(|&stack| {
            stack != 0 && tables.frame_kind(tables.leaf(stack)) == ModuleKind::Kernel
        })
        .map(|stack| (tables.string(tables.frame(tables.leaf(stack)).locations[0].function), stack))
}

/// What the kernel stack of a sleeping thread shows.
#[derive(Clone, Copy)]
pub(super) struct Sleep {
    pub(super) reason: Reason,
    /// The thread is in the `futex` call, whose first argument is the lock's address.
    pub(super) is_on_futex: bool,
}

impl Sleep {
    pub(super) fn of(stack: StackId, tables: &Tables) -> Self {
        let names: Vec<&str> = kernel_frames(stack, tables).map(|(name, _)| name).collect();
        let reason_of = |name: &&str| {
            let is_named = |(_, parts): &&(_, &[&str])| parts.iter().any(|it| name.contains(it));
            REASONS.iter().find(is_named).map(|(reason, _)| *reason)
        };
        // A `clone` that waits is a vfork, whose own function the compiler may have inlined.
        let is_vfork = names
            .windows(2)
            .any(|it| it[0].starts_with("wait_for_completion") && it[1] == "kernel_clone");
        let reason = names.iter().rev().find_map(reason_of).or(is_vfork.then_some(Reason::Child));
        Self {
            reason: reason.unwrap_or(Reason::Other),
            is_on_futex: names
                .iter()
                .any(|name| name.ends_with("sys_futex") || *name == "do_futex"),
        }
    }
}

/// A stack without the frames of the tracepoint and the program that took it.
pub(super) fn without_tracing(stack: StackId, tables: &Tables) -> StackId {
    let is_tracing = |name: &str| name.contains("bpf_") || name.starts_with("__traceiter_");
    let tracing = kernel_frames(stack, tables).take(8).filter(|(name, _)| is_tracing(name));
    tracing.last().map_or(stack, |(_, outermost)| tables.parent(outermost))
}
