//! Counts what goes into the stream, and finds the CPU time that no sample accounts for.

use perfpipe_formats::{Event, EventKind, Total};

/// Less unsampled time than this is not worth a word.
const LEAST_SHORTFALL_NS: u64 = 50_000_000;
const LEAST_SHORTFALL_PERCENT: u64 = 20;

/// One event's records.
#[derive(Clone, Copy, Default)]
pub(super) struct EventTally {
    pub(super) samples: u64,
    pub(super) period: u64,
    pub(super) lost: u64,
    pub(super) is_throttled: bool,
}

impl EventTally {
    /// How long the counter ran beyond what its samples, delivered or not, stand for. It is 0 for
    /// an event that does not measure CPU time.
    pub(super) fn unsampled_ns(self, event: &Event, total: &Total) -> u64 {
        let mean_period = self.period.checked_div(self.samples).unwrap_or(event.period);
        let ticks = self.samples + self.lost + total.skipped;
        let sampled_ns = event.cpu_time_ns(mean_period).map(|ns| ns.saturating_mul(ticks));
        sampled_ns.map_or(0, |sampled_ns| total.running_ns.saturating_sub(sampled_ns))
    }

    /// For an event on threads: a notice if much of their time had no chance of being sampled.
    /// Each thread starts a period of its own, and what it has of the last one ends with it.
    pub(super) fn shortfall(self, event: &Event, total: &Total) -> Option<String> {
        let sees_all = event.kind() == EventKind::Counter
            && !(event.excludes_kernel || event.excludes_user || self.is_throttled)
            && event.frequency.max(event.period) > 0;
        let unsampled_ns = self.unsampled_ns(event, total);
        let percent = unsampled_ns.checked_div(total.running_ns / 100)?;
        (sees_all && unsampled_ns >= LEAST_SHORTFALL_NS && percent >= LEAST_SHORTFALL_PERCENT).then(|| {
            format!(
                "{percent}% of the CPU time has no samples, as happens when threads live for less \
                 than a period; raise -F, or record whole CPUs with -a or -G"
            )
        })
    }
}
