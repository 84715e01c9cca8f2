//! Turns sums of periods into the whole numbers that folded text needs.
//!
//! Thousands of lines can each weigh a fraction of a sample, as the gaps of short threads do.
//! Rounding each on its own would add up to a large error, so what one line gains or loses is
//! carried to the next. Each kind of marker has its own remainder, and takes no weight from others.

use perfpipe_profile::Marker;
use rustc_hash::FxHashMap;

pub(super) struct Rounding {
    /// The period that weighs 1; `None` leaves periods as they are.
    unit: Option<f64>,
    /// By innermost marker: the exact weight so far, and what has been written of it.
    sums: FxHashMap<Option<Marker>, (f64, u64)>,
}

impl Rounding {
    pub(super) fn new(unit: Option<f64>) -> Self {
        Self { unit, sums: FxHashMap::default() }
    }

    /// The weight of the next line, which ends in the frame `leaf`.
    pub(super) fn weigh(&mut self, leaf: &str, period: u64) -> u64 {
        let Some(unit) = self.unit.filter(|unit| *unit != 1.0 && period > 0) else { return period };
        let (exact, written) = self.sums.entry(Marker::named(leaf)).or_default();
        *exact += period as f64 / unit;
        // The first line of each kind weighs at least 1, so that no kind is missing from a picture.
        let weight = (exact.round() as u64).max(1).saturating_sub(*written);
        *written += weight;
        weight
    }
}
