//! Measures the CPU time of a target of threads, apart from any sampling.

use std::io;

use super::attrs::Common;
use super::cpu_events::Start;
use crate::sys::perf::EventFd;
use crate::target::Subject;

/// An inherited event for each of the target's first threads. It counts nothing, but the kernel
/// keeps the time for which it ran.
#[derive(Default)]
pub(super) struct CpuTimers(Vec<(EventFd, Start)>);

impl CpuTimers {
    /// Adds the time of `thread` and of all that it starts, on `cpus` or else on all.
    pub(super) fn add(
        &mut self,
        common: Common,
        thread: &Subject,
        cpus: Option<&[u32]>,
        start: Start,
    ) -> io::Result<()> {
        let mut attr = common.ring_owner(0);
        attr.set_inherit(1);
        start.apply(&mut attr);
        let cpus = cpus.map_or(vec![None], |cpus| cpus.iter().copied().map(Some).collect());
        for cpu in cpus {
            self.0.push((EventFd::open(&attr, thread, cpu, None)?, start));
        }
        Ok(())
    }

    pub(super) fn enable(&self) -> io::Result<()> {
        let mut waiting = self.0.iter().filter(|(_, start)| *start == Start::OnRequest);
        waiting.try_for_each(|(fd, _)| fd.enable())
    }

    pub(super) fn disable(&self) {
        // This fails only for an event that the kernel has stopped already.
        self.0.iter().for_each(|(fd, _)| drop(fd.disable()));
    }

    pub(super) fn total_ns(&self) -> u64 {
        const RUNNING: usize = 2;
        self.0.iter().filter_map(|(fd, _)| fd.read(1).ok()?.get(RUNNING).copied()).sum()
    }
}
