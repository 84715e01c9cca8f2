//! Counts what goes into the stream for each event.

use perfpipe_formats::{Event, Total};

/// One event's records.
#[derive(Clone, Copy, Default)]
pub(super) struct EventTally {
    pub(super) samples: u64,
    pub(super) period: u64,
    pub(super) lost: u64,
    /// The time in its gaps that was spent in the kernel.
    pub(super) kernel_gaps_ns: u64,
}

impl EventTally {
    /// Makes the total of an event that was open on whole CPUs that of the target, whose CPU time
    /// was `cpu_ns`. No counter has the target's cycles alone, so they are those of its samples.
    pub(super) fn narrow_to_target(self, event: &Event, total: &mut Total, cpu_ns: u64) {
        let counted_share = total.running_ns as f64 / total.enabled_ns.max(1) as f64;
        (total.enabled_ns, total.running_ns) = (cpu_ns, (cpu_ns as f64 * counted_share) as u64);
        total.count = if event.unit == Event::NANOSECONDS { cpu_ns } else { self.period };
        let ticks = event.nominal_time_ns().map_or(0, |period_ns| cpu_ns / period_ns.max(1));
        total.skipped = total.skipped.min(ticks.saturating_sub(self.samples + self.lost));
    }
}
