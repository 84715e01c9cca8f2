//! Adds up each event's counters over all CPUs.

use perf_event_open_sys::bindings as abi;
use perfpipe_formats::{EventKind, Total};

use super::cpu_events::CpuEvents;
use crate::events::ResolvedEvent;

#[derive(Clone)]
pub(super) struct Totals(Vec<Total>);

impl Totals {
    pub(super) fn new(events: usize) -> Self {
        Self((0..events as u32).map(|event| Total { event, ..Total::default() }).collect())
    }

    pub(super) fn add(&mut self, cpu_events: &CpuEvents, on_whole_cpus: impl Fn(usize) -> bool) {
        let counts = cpu_events.counts(self.0.len());
        for (total, count) in self.0.iter_mut().zip(counts) {
            total.count = total.count.saturating_add(count.value);
            total.running_ns += count.running_ns;
            total.skipped += count.lost;
            // A thread's event on one CPU counts as enabled while the thread runs on any.
            if on_whole_cpus(total.event as usize) {
                total.enabled_ns += count.enabled_ns;
            } else {
                total.enabled_ns = total.enabled_ns.max(count.enabled_ns);
            }
        }
    }

    /// The off-CPU event has no total: its counter counts switches, not its unit.
    pub(super) fn finish(mut self, events: &[ResolvedEvent]) -> Vec<Total> {
        for (total, event) in self.0.iter_mut().zip(events) {
            let never_waits = event.description.kind() != EventKind::Counter
                || event.counters.iter().all(|c| c.attr.type_ == abi::PERF_TYPE_SOFTWARE);
            if never_waits || total.enabled_ns < total.running_ns {
                total.enabled_ns = total.running_ns;
            }
        }
        self.0.retain(|total| events[total.event as usize].description.kind() != EventKind::OffCpu);
        self.0
    }
}
