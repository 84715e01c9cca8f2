//! Decides when an inherited clock gives way to its faster copy.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The faster clock's rate, as a multiple of the usual one.
pub(crate) const SPEED_UP: u64 = 4;
/// No decision rests on less time than this many usual periods.
const LEAST_PERIODS: u64 = 20;
/// The unsampled share above which the faster clock starts.
const START_ABOVE: f64 = 0.2;
/// Its own unsampled share below which it stops. The usual clock's would be `SPEED_UP` times that.
const STOP_BELOW: f64 = 0.025;

/// The time since the last decision that has samples, and that ended short of a period.
#[derive(Default)]
pub(crate) struct RecentTime {
    pub(super) sampled_ns: AtomicU64,
    pub(super) unsampled_ns: AtomicU64,
}

pub(crate) struct RateControl {
    recent: Arc<RecentTime>,
    usual_period_ns: u64,
    is_fast: bool,
    /// The rings or the reader cannot keep up with the faster clock.
    has_lost: bool,
}

impl RateControl {
    pub(crate) fn new(recent: Arc<RecentTime>, usual_period_ns: u64) -> Self {
        Self { recent, usual_period_ns, is_fast: false, has_lost: false }
    }

    pub(crate) fn is_fast(&self) -> bool {
        self.is_fast
    }

    /// The period from now on, if it changes. `has_lost` says that samples were just lost.
    pub(crate) fn decide(&mut self, has_lost: bool) -> Option<u64> {
        self.has_lost |= has_lost;
        let limit = if self.is_fast { STOP_BELOW } else { START_ABOVE };
        let wants_fast = !self.has_lost && self.take_unsampled_share()? > limit;
        (std::mem::replace(&mut self.is_fast, wants_fast) != wants_fast)
            .then(|| self.usual_period_ns / if wants_fast { SPEED_UP } else { 1 })
    }

    fn take_unsampled_share(&self) -> Option<f64> {
        let times = [&self.recent.sampled_ns, &self.recent.unsampled_ns];
        let total_ns: u64 = times.iter().map(|ns| ns.load(Ordering::Relaxed)).sum();
        (total_ns >= LEAST_PERIODS * self.usual_period_ns).then(|| {
            let [sampled, unsampled] = times.map(|ns| ns.swap(0, Ordering::Relaxed) as f64);
            unsampled / (sampled + unsampled)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_is_fast_only_while_threads_are_short_and_nothing_is_lost() {
        let recent = Arc::<RecentTime>::default();
        let mut control = RateControl::new(recent.clone(), 1000);
        let mut after = |sampled_ns, unsampled_ns, has_lost| {
            recent.sampled_ns.fetch_add(sampled_ns, Ordering::Relaxed);
            recent.unsampled_ns.fetch_add(unsampled_ns, Ordering::Relaxed);
            control.decide(has_lost)
        };
        assert_eq!(after(90_000, 10_000, false), None);
        assert_eq!(after(0, 15_000, false), None);
        assert_eq!(after(0, 15_000, false), Some(250));
        assert_eq!(after(90_000, 10_000, false), None);
        assert_eq!(after(99_000, 1_000, false), Some(1000));
        assert_eq!(after(0, 50_000, false), Some(250));
        assert_eq!(after(0, 0, true), Some(1000));
        assert_eq!(after(0, 50_000, false), None);
    }
}
