//! A stretch of a recording, and where it falls on that recording's clock.

use std::ops::Range;

/// One end of a [`TimeRange`], in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeBound {
    /// This long after the recording began.
    Offset(u64),
    /// A reading of the recording's clock, as perf takes it. A range whose readings all lie before
    /// the recording began is taken as offsets.
    Reading(u64),
}

/// From `start` up to, but not including, `end`. `None` leaves that side open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeRange {
    /// The first moment.
    pub start: Option<TimeBound>,
    /// The moment after the last.
    pub end: Option<TimeBound>,
}

impl TimeRange {
    /// The range on the clock of a recording that began at `origin_ns`.
    pub(super) fn on_clock(self, origin_ns: u64) -> Range<u64> {
        let is_reading = |bound| matches!(bound, Some(TimeBound::Reading(ns)) if ns >= origin_ns);
        let has_readings = is_reading(self.start) || is_reading(self.end);
        let place = |bound| match bound {
            TimeBound::Reading(ns) if has_readings => ns,
            TimeBound::Reading(ns) | TimeBound::Offset(ns) => origin_ns.saturating_add(ns),
        };
        self.start.map_or(0, place)..self.end.map_or(u64::MAX, place)
    }
}
