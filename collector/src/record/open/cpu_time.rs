//! Measures the CPU time of a target of threads, apart from any sampling.

use std::io;

use super::attrs::Common;
use super::cpu_events::Start;
use crate::sys::perf::EventFd;
use crate::target::Subject;

/// An inherited event for each of the target's first threads. It counts nothing, but the kernel
/// keeps the time for which it ran.
#[derive(Default)]
pub(super) struct CpuTimers {
    timers: Vec<Timer>,
    /// The time of those that have been closed.
    closed_ns: u64,
}

struct Timer {
    fd: EventFd,
    start: Start,
    /// The thread that it is for, if that joined the target during the recording.
    late_thread: Option<u32>,
}

impl Timer {
    fn running_ns(&self) -> Option<u64> {
        const RUNNING: usize = 2;
        self.fd.read(1).ok()?.get(RUNNING).copied()
    }
}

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
            self.timers.push(Timer {
                fd: EventFd::open(&attr, thread, cpu, None)?,
                start,
                late_thread: None,
            });
        }
        Ok(())
    }

    pub(super) fn count(&self) -> usize {
        self.timers.len()
    }

    /// Starts the timers from the index `first` on, which are those of the late thread `tid`.
    pub(super) fn start_late(&mut self, first: usize, tid: u32) -> io::Result<()> {
        self.timers[first..].iter_mut().try_for_each(|timer| {
            timer.late_thread = Some(tid);
            timer.fd.enable()
        })
    }

    pub(super) fn close_late(&mut self, ended: &[u32]) {
        let has_ended = |timer: &mut Timer| timer.late_thread.is_some_and(|it| ended.contains(&it));
        let closing = self.timers.extract_if(.., has_ended);
        self.closed_ns += closing.filter_map(|timer| timer.running_ns()).sum::<u64>();
    }

    pub(super) fn enable(&self) -> io::Result<()> {
        let mut waiting = self.timers.iter().filter(|timer| timer.start == Start::OnRequest);
        waiting.try_for_each(|timer| timer.fd.enable())
    }

    pub(super) fn disable(&self) {
        // This fails only for an event that the kernel has stopped already.
        self.timers.iter().for_each(|timer| drop(timer.fd.disable()));
    }

    pub(super) fn total_ns(&self) -> u64 {
        self.closed_ns + self.timers.iter().filter_map(Timer::running_ns).sum::<u64>()
    }
}
