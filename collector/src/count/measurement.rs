//! What the counters read over one stretch of time, and how multiplexed readings are scaled.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

/// The share of the target that a row covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Part {
    /// All of it.
    Whole,
    /// One CPU.
    Cpu(u32),
    /// One thread, by its id and name.
    Thread(u32, String),
}

/// One run, or one interval of a run.
pub(super) struct Measurement {
    /// From the start of counting.
    pub(super) span: Range<Duration>,
    /// For each event.
    pub(super) states: Vec<State>,
    /// By part and event.
    pub(super) tallies: BTreeMap<(Part, usize), ReadingSum>,
    /// The command's user and system time.
    pub(super) command_times: Option<[Duration; 2]>,
}

/// How an event could be opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum State {
    AsAsked,
    UserOnly,
    Refused(String),
}

/// What one counter reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Reading {
    pub(super) count: u64,
    /// How long it could have counted.
    pub(super) enabled_ns: u64,
    /// How long it had a counter of the hardware.
    pub(super) running_ns: u64,
}

impl Reading {
    pub(super) fn since(self, earlier: Self) -> Self {
        Self {
            count: self.count.saturating_sub(earlier.count),
            enabled_ns: self.enabled_ns.saturating_sub(earlier.enabled_ns),
            running_ns: self.running_ns.saturating_sub(earlier.running_ns),
        }
    }

    /// Joins the readings of one task on two PMUs or CPUs, which take turns during the same time.
    pub(super) fn or_elsewhere(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            enabled_ns: self.enabled_ns.max(other.enabled_ns),
            running_ns: self.running_ns.saturating_add(other.running_ns),
        }
    }
}

/// The readings of one event on several threads or CPUs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ReadingSum {
    pub(super) enabled_ns: u64,
    pub(super) running_ns: u64,
    /// Each reading is scaled by its own share, since rates differ from one CPU to the next.
    scaled: f64,
    /// The enabled time of the readings that never ran, which have no rate of their own.
    starved_ns: u64,
}

impl ReadingSum {
    pub(super) fn add(&mut self, reading: Reading) {
        let Reading { count, enabled_ns, running_ns } = reading;
        let running_ns = running_ns.min(enabled_ns);
        self.enabled_ns = self.enabled_ns.saturating_add(enabled_ns);
        self.running_ns = self.running_ns.saturating_add(running_ns);
        match running_ns {
            _ if running_ns == enabled_ns => self.scaled += count as f64,
            0 => self.starved_ns = self.starved_ns.saturating_add(enabled_ns),
            _ => self.scaled += count as f64 * enabled_ns as f64 / running_ns as f64,
        }
    }

    /// What would have been counted with a counter all the time; `None` if there never was one.
    pub(super) fn estimate(&self) -> Option<f64> {
        match (self.starved_ns, self.enabled_ns - self.starved_ns) {
            (0, _) => Some(self.scaled),
            (_, 0) => None,
            (_, measured_ns) => Some(self.scaled * self.enabled_ns as f64 / measured_ns as f64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(readings: &[(u64, u64, u64)]) -> Option<f64> {
        let mut tally = ReadingSum::default();
        for &(count, enabled_ns, running_ns) in readings {
            tally.add(Reading { count, enabled_ns, running_ns });
        }
        tally.estimate()
    }

    #[test]
    fn each_reading_is_scaled_by_its_own_share() {
        assert_eq!(estimate(&[(100, 40, 10), (7, 40, 40)]), Some(407.0));
        assert_eq!(estimate(&[(100, 40, 20), (0, 40, 0)]), Some(400.0));
    }

    #[test]
    fn a_sleeper_counts_zero_and_a_starved_counter_nothing() {
        assert_eq!(estimate(&[(0, 0, 0)]), Some(0.0));
        assert_eq!(estimate(&[(0, 40, 0)]), None);
    }

    #[test]
    fn time_on_the_other_kind_of_core_is_not_multiplexing() {
        let big = Reading { count: 900, enabled_ns: 100, running_ns: 70 };
        let both = big.or_elsewhere(Reading { count: 100, enabled_ns: 100, running_ns: 30 });
        assert_eq!(both, Reading { count: 1000, enabled_ns: 100, running_ns: 100 });
    }
}
