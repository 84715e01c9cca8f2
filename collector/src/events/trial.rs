//! Asks the kernel whether it would open an event, by opening it disabled and closing it again.

use std::io;

use perf_event_open_sys::bindings::perf_event_attr;

use super::{ResolvedEvent, Scope};
use crate::privilege::open_or_user_mode;
use crate::sys::perf::EventFd;
use crate::target::Subject;

/// On this thread.
pub(super) fn open(attr: &perf_event_attr) -> io::Result<()> {
    EventFd::open(attr, &Subject::Thread(0), None, None).map(drop)
}

/// Whether `event` can be counted, if need be in user mode alone.
pub(super) fn count(event: &ResolvedEvent) -> io::Result<()> {
    with_period(event, 0)
}

/// Whether it can be sampled, likewise.
pub(super) fn sample(event: &ResolvedEvent) -> io::Result<()> {
    with_period(event, 1_000_000)
}

fn with_period(event: &ResolvedEvent, period: u64) -> io::Result<()> {
    event.counters.iter().try_for_each(|counter| {
        let mut attr = counter.attr;
        attr.sample_period = period;
        attr.set_disabled(1);
        if event.scope == Scope::PmuWide {
            let cpu = counter.cpus.iter().flatten().next().copied();
            return EventFd::open(&attr, &Subject::Everything, cpu, None).map(drop);
        }
        open_or_user_mode(attr, open).map(drop)
    })
}
