//! The resolved events of one run.

use perf_event_open_sys::bindings::perf_event_attr;

use super::probe::Probes;
use super::resolved::ResolvedEvent;

/// The events of one run. Its probes exist until it is dropped, so close the events first.
#[derive(Default)]
pub struct Selection {
    /// In the header's order.
    pub(crate) events: Vec<ResolvedEvent>,
    /// The fallbacks that were taken, one line each.
    pub notices: Vec<String>,
    /// What keeps uprobes in a thread and its descendants: open it on each thread of the target,
    /// for all CPUs, before the events. It is never enabled.
    pub(crate) anchor: Option<perf_event_attr>,
    pub(super) probes: Probes,
}

#[cfg(test)]
impl Selection {
    /// The software clock alone.
    pub(crate) fn cpu_clock() -> Self {
        Self { events: vec![super::counters::portable("cpu-clock")], ..Self::default() }
    }
}
