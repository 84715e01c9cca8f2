//! One event that is open on one thread or CPU, and how to read it.

use std::io;

use super::measurement::{Part, Reading};
use crate::sys::perf::EventFd;

/// A descriptor, and whether it waits for us to enable it.
pub(super) struct CounterFd {
    pub(super) fd: EventFd,
    pub(super) is_manual: bool,
}

/// One event on one thread or CPU.
pub(super) struct OpenCounter {
    pub(super) event: usize,
    pub(super) part: Part,
    /// Several if a thread moves between kinds of core.
    pub(super) fds: Vec<CounterFd>,
    pub(super) possible: PossibleTime,
    pub(super) last: Reading,
}

/// Where to find how long a counter could have counted. The kernel's enabled time of a thread's
/// counter for one CPU includes the thread's time on all others.
#[derive(Clone, Copy)]
pub(super) enum PossibleTime {
    Enabled,
    /// It is never multiplexed.
    Running,
    Timer(usize),
}

impl OpenCounter {
    pub(super) fn read(&self, timers: &[CounterFd]) -> io::Result<Reading> {
        let mut readings = self.fds.iter().map(|counter| read(&counter.fd));
        let joined = readings
            .try_fold(Reading::default(), |sum, one| one.map(|one| sum.or_elsewhere(one)))?;
        let enabled_ns = match self.possible {
            PossibleTime::Enabled | PossibleTime::Running => joined.enabled_ns,
            PossibleTime::Timer(index) => read(&timers[index].fd)?.running_ns,
        };
        Ok(Reading { enabled_ns, ..joined })
    }
}

fn read(fd: &EventFd) -> io::Result<Reading> {
    Ok(match fd.read(1)?[..] {
        [count, enabled_ns, running_ns] => Reading { count, enabled_ns, running_ns },
        // A pinned event that could not have its counter.
        _ => Reading { enabled_ns: 1, ..Reading::default() },
    })
}
