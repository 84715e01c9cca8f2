//! The events that stop one thread. Each is a twin of one of the recording's, for that thread alone,
//! since an inherited event sends all its signals to one thread.

use std::os::fd::{AsFd, AsRawFd, RawFd};

use perf_event_open_sys::bindings::perf_event_attr;

use crate::sys::perf::EventFd;
use crate::sys::ptrace::{Tracee, signal_at_samples};
use crate::sys::subject::Subject;

/// One instruction can take a few page faults. More stops than this in one state are retries.
const MOST_REPEATS: u32 = 8;

/// One counter of an event at whose samples threads stop.
pub(crate) struct PausedEvent {
    /// Its index in the header.
    pub(crate) index: u32,
    /// It counts only in user mode, so its signal interrupts no system call.
    pub(crate) attr: perf_event_attr,
    /// What each sample stands for, or 0 if the kernel varies that.
    pub(crate) period: u64,
}

struct Trigger {
    fd: EventFd,
    index: u32,
    period: u64,
    /// The count at its last sample.
    count: u64,
}

pub(super) struct Triggers {
    all: Vec<Trigger>,
    /// The registers at the last stop, and at how many stops before it they were the same.
    last: (Vec<u64>, u32),
}

impl Triggers {
    /// An event that cannot be opened again is left to the kernel's samples.
    pub(super) fn open(events: &[PausedEvent], tracee: Tracee) -> Self {
        let open = |&PausedEvent { index, ref attr, period }: &PausedEvent| {
            let fd = EventFd::open(attr, &Subject::Thread(tracee.0), None, None).ok()?;
            signal_at_samples(fd.as_fd(), tracee).ok()?;
            Some(Trigger { fd, index, period, count: 0 })
        };
        Self { all: events.iter().filter_map(open).collect(), last: Default::default() }
    }

    /// The events, each with its period, that have a sample at a stop which `sender` has caused.
    pub(super) fn due(&mut self, sender: RawFd, registers: &[u64]) -> Vec<(u32, u64)> {
        let mut due = self.ask(sender);
        // A skipped hit gets a sample of its own, so that weights still count hits exactly.
        if self.ensure_progress(registers) {
            due.extend(due.clone().into_iter().filter(|&(_, period)| period == 1));
        }
        due
    }

    /// The kernel handles some page faults only at a second attempt, which it does not make while a
    /// signal is pending. If each fault sent one, the thread would never get on, so a thread that is
    /// stuck stops at every second. Returns whether it has skipped one before this stop.
    fn ensure_progress(&mut self, registers: &[u64]) -> bool {
        let was_stuck = self.last.1 >= MOST_REPEATS;
        self.last.1 = if self.last.0 == registers { self.last.1.saturating_add(1) } else { 0 };
        registers.clone_into(&mut self.last.0);
        let is_stuck = self.last.1 >= MOST_REPEATS;
        for trigger in self.all.iter().filter(|it| it.period == 1 && is_stuck != was_stuck) {
            // It fails only if the thread is gone.
            let _ = trigger.fd.set_period(1 + u64::from(is_stuck));
        }
        was_stuck
    }

    /// Signals that come together merge, so all but the sender are asked for their counts.
    fn ask(&mut self, sender: RawFd) -> Vec<(u32, u64)> {
        let is_alone = self.all.len() == 1;
        let due = self.all.iter_mut().filter_map(|trigger| {
            let (is_sender, period) = (trigger.fd.as_fd().as_raw_fd() == sender, trigger.period);
            let count = || trigger.fd.read(1).ok()?.first().copied();
            match period {
                0 if is_sender => {
                    let (now, before) = (count()?, trigger.count);
                    trigger.count = now;
                    Some((trigger.index, now.saturating_sub(before).max(1)))
                }
                0 => None,
                _ if is_alone => is_sender.then_some((trigger.index, period)),
                _ => {
                    // A clock's period can also end in the kernel, where it gives no sample.
                    let now = count()?;
                    let is_new = now / period > std::mem::replace(&mut trigger.count, now) / period;
                    let is_fresh = now % period <= period / 16;
                    (is_sender || is_new && is_fresh).then_some((trigger.index, period))
                }
            }
        });
        due.collect()
    }
}
