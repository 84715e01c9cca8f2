//! A stretch of a recording, and where it falls on that recording's clock.

use std::ops::Range;

use perfpipe_formats::Header;

/// One end of a [`TimeRange`], in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeBound {
    /// This long after the recording began, which for a part is when its first part did.
    Offset(u64),
    /// A reading of the recording's clock, as perf takes it. A range whose readings all lie before
    /// the recording began is taken as offsets.
    Reading(u64),
    /// This long after 1970 began, in UTC.
    Date(u64),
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
    /// Whether it needs the recording's time of day.
    pub fn has_dates(self) -> bool {
        [self.start, self.end].iter().any(|bound| matches!(bound, Some(TimeBound::Date(_))))
    }

    /// The range on the clock of the stream with this header. It is empty if it has dates, and the
    /// stream has none.
    pub fn on_clock(self, header: &Header) -> Range<u64> {
        if self.has_dates() && header.wall_start_ns == 0 {
            return 0..0;
        }
        let origin_ns = header.origin_ns.unwrap_or(header.start_ns);
        let is_reading = |bound| matches!(bound, Some(TimeBound::Reading(ns)) if ns >= origin_ns);
        let has_readings = is_reading(self.start) || is_reading(self.end);
        let place = |bound| match bound {
            TimeBound::Reading(ns) if has_readings => ns,
            TimeBound::Reading(ns) | TimeBound::Offset(ns) => origin_ns.saturating_add(ns),
            TimeBound::Date(ns) => {
                ns.saturating_add(header.start_ns).saturating_sub(header.wall_start_ns)
            }
        };
        self.start.map_or(0, place)..self.end.map_or(u64::MAX, place)
    }
}
