//! The set of the target's threads, as the kernel keeps it for events that are open on whole CPUs.
//!
//! An inherited event starts a fresh period in each thread, so it misses threads that live for less
//! than a period. An event on a CPU has no such bias, and a program drops its samples of other
//! tasks before the kernel writes them.

use std::io;
use std::os::fd::OwnedFd;

use super::{Builder, Programs, Unavailable};
use crate::sys::bpf::Program;

/// The kernel's `PID_MAX_LIMIT`, which no thread id reaches.
const THREAD_IDS: u32 = 4 << 20;

/// Threads pass their membership on to all that they start, until this is dropped.
pub(crate) struct Members {
    add_member: Program,
    /// Drops the samples of other tasks, for an event whose stacks BPF does not copy.
    pub(crate) filter: Program,
    _follow_fork: OwnedFd,
}

impl Members {
    pub(crate) fn configure(builder: &mut Builder) {
        builder.map("members").set_max_entries(THREAD_IDS / u64::BITS);
        builder.set("members_only", 1);
    }

    pub(crate) fn new(programs: &Programs) -> Result<Self, Unavailable> {
        Ok(Self {
            add_member: programs.load("add_member")?,
            filter: programs.load("member_sample")?,
            _follow_fork: programs.load("follow_fork")?.attach_to_tracepoint(c"task_newtask")?,
        })
    }

    pub(crate) fn add(&self, tid: u32) -> io::Result<()> {
        self.add_member.run(tid.into()).map(drop)
    }
}
