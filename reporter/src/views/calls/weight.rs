//! What some samples amount to.

use std::ops::AddAssign;

use perfpipe_formats::Event;
use perfpipe_profile::{Hit, Measure, Summary};

use crate::table::{Cell, grouped};

/// Weights are ordered by their periods, which decide every share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::views) struct Weight {
    pub(in crate::views) period: u64,
    pub(in crate::views) samples: u64,
}

impl Weight {
    pub(in crate::views) fn of(hit: Hit<'_>) -> Self {
        Self { period: hit.period, samples: hit.samples() }
    }

    pub(in crate::views) fn times(self, factor: f64) -> Self {
        let scale = |amount: u64| (amount as f64 * factor) as u64;
        Self { period: scale(self.period), samples: scale(self.samples) }
    }

    /// Multiplies the weight by `factor`, and returns whether it keeps `least` samples.
    pub(in crate::views) fn fade(&mut self, factor: f64, least: u64) -> bool {
        *self = self.times(factor);
        self.samples >= least
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self {
            period: self.period.saturating_sub(other.period),
            samples: self.samples.saturating_sub(other.samples),
        }
    }

    /// The number of samples. In a converted profile one record stands for many.
    pub(in crate::views) fn count(self, measure: &Measure) -> Cell {
        Cell::Count(if measure.unit == Measure::SAMPLES { self.period } else { self.samples })
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.period = self.period.saturating_add(other.period);
        self.samples = self.samples.saturating_add(other.samples);
    }
}

/// The weight of the samples that end in something, and of those that pass through it at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::views) struct Sums {
    pub(in crate::views) own: Weight,
    pub(in crate::views) total: Weight,
}

/// A sum of periods in its measure's unit.
pub(in crate::views) fn amount(period: u64, measure: &Measure) -> Cell {
    if measure.unit == Event::NANOSECONDS { Cell::Duration(period) } else { Cell::Count(period) }
}

/// Whether people are better served by a measure's time than by its number of samples: a wait
/// off the CPU is one sample, however long, and a gap is none.
pub(in crate::views) fn is_timed(measure: &Measure, summary: &Summary) -> bool {
    (summary.ledger.off_cpu > 0 || measure.has_gaps) && measure.unit == Event::NANOSECONDS
}

/// The title of the column that has a row's time, or else its [`Weight::count`].
pub(in crate::views) fn count_title(measure: &Measure, summary: &Summary) -> &'static str {
    match is_timed(measure, summary) {
        true => "Time",
        false if is_weight(measure) => "Weight",
        false => "Samples",
    }
}

/// Whether a converted profile's weights add up to something other than its number of samples.
fn is_weight(measure: &Measure) -> bool {
    measure.unit == Measure::SAMPLES && measure.period != measure.samples
}

/// A measure's name, and the whole that its percentages are shares of.
pub(in crate::views) fn describe_measure(measure: &Measure, whole: u64) -> String {
    let name = measure.name();
    match measure.unit.as_str() {
        Event::NANOSECONDS => format!("{name}: {}", amount(whole, measure).display()),
        _ if is_weight(measure) => format!("{name}: a weight of {}", grouped(whole)),
        unit if measure.is_exact || unit == Measure::SAMPLES => {
            format!("{name}: {} {unit}", grouped(whole))
        }
        unit => format!("{name}: {} {unit} (an estimate from samples)", grouped(whole)),
    }
}
