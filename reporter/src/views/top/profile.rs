//! What the browser has read. Live weights fade, and whatever fades away is forgotten, so that
//! memory follows the recent stacks alone.

use perfpipe_folder::{Hit, Summary};
use perfpipe_formats::named::{Item, Tables};

use crate::views::annotate::Spots;
use crate::views::calls::{Calls, Weight};

/// A fading sample starts as this many, so that whole numbers can hold its fractions.
const FRESH: u64 = 1 << 12;
/// What is left of a sample after four half-lives, when it is forgotten.
const FADED: u64 = FRESH >> 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Waiting,
    Reading,
    Ended,
    Failed,
}

pub(super) struct Profile {
    pub(super) phase: Phase,
    pub(super) fades: bool,
    pub(super) summary: Summary,
    pub(super) calls: Calls,
    pub(super) spots: Spots,
    /// The weight of each measure, filtered samples included.
    wholes: Vec<Weight>,
}

impl Profile {
    pub(super) fn new(shows_inlined: bool, fades: bool) -> Self {
        Self {
            phase: Phase::Waiting,
            fades,
            summary: Summary::default(),
            calls: Calls::of_functions(shows_inlined),
            spots: Spots::default(),
            wholes: Vec::new(),
        }
    }

    pub(super) fn snapshot(&self) -> Self {
        Self {
            summary: self.summary.clone(),
            calls: self.calls.snapshot(),
            spots: self.spots.clone(),
            wholes: self.wholes.clone(),
            ..*self
        }
    }

    /// The period of which a measure's percentages are shares.
    pub(super) fn whole(&self, measure: usize) -> u64 {
        self.wholes.get(measure).map_or(0, |whole| whole.period)
    }

    pub(super) fn add(&mut self, hit: Hit<'_>, is_wanted: bool, tables: &Tables) {
        let weight = Weight::of(hit).times(if self.fades { FRESH as f64 } else { 1.0 });
        self.wholes.resize(self.wholes.len().max(hit.measure + 1), Weight::default());
        self.wholes[hit.measure] += weight;
        if is_wanted {
            self.calls.add(hit, weight, tables);
            self.spots.add(hit, weight, tables);
        }
    }

    pub(super) fn follow(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) {
        self.phase = Phase::Reading;
        self.calls.follow(item, wanted, tables);
        self.spots.follow(item);
    }

    pub(super) fn fade(&mut self, factor: f64) {
        self.wholes.iter_mut().for_each(|whole| *whole = whole.times(factor));
        self.calls.fade(factor, FADED);
        self.spots.fade(factor, FADED);
    }
}
