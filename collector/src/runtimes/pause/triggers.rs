//! The events that stop one thread. Each is a twin of one of the recording's, for that thread alone,
//! since an inherited event sends all its signals to one thread.

use std::os::fd::{AsFd, AsRawFd, RawFd};

use perf_event_open_sys::bindings::perf_event_attr;

use crate::sys::perf::EventFd;
use crate::sys::ptrace::{Tracee, signal_at_samples};
use crate::sys::subject::Subject;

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

pub(super) struct Triggers(Vec<Trigger>);

impl Triggers {
    /// An event that cannot be opened again is left to the kernel's samples.
    pub(super) fn open(events: &[PausedEvent], tracee: Tracee) -> Self {
        let open = |&PausedEvent { index, ref attr, period }: &PausedEvent| {
            let fd = EventFd::open(attr, &Subject::Thread(tracee.0), None, None).ok()?;
            signal_at_samples(fd.as_fd(), tracee).ok()?;
            Some(Trigger { fd, index, period, count: 0 })
        };
        Self(events.iter().filter_map(open).collect())
    }

    /// The events, each with its period, that have a sample at a stop which `sender` has caused.
    /// Signals that come together merge, so the others are asked for their counts.
    pub(super) fn due(&mut self, sender: RawFd) -> Vec<(u32, u64)> {
        let is_alone = self.0.len() == 1;
        let due = self.0.iter_mut().filter_map(|trigger| {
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
