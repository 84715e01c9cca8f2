//! What a comparison holds the new runs to.

use std::time::Duration;

/// What the new side is held to.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The growth, in percent of its own time, that fails a function or the whole program. With
    /// `None` only budgets can fail.
    pub growth_percent: Option<f64>,
    /// The share of the program, in percent, under which a function is too small to matter.
    pub floor_percent: f64,
    /// Limits for named functions, which hold in place of the other two.
    pub budgets: Vec<(String, Budget)>,
    /// A side of which more than this was lost, in percent, cannot pass.
    pub max_lost_percent: f64,
    /// Nor can one of which more than this is CPU time without a stack.
    pub max_unsampled_percent: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            growth_percent: None,
            floor_percent: 1.0,
            budgets: Vec::new(),
            max_lost_percent: 5.0,
            max_unsampled_percent: 50.0,
        }
    }
}

impl Limits {
    /// The growth that verdicts are given for when none is set.
    pub(super) const USUAL_GROWTH_PERCENT: f64 = 5.0;

    pub(super) fn growth(&self) -> f64 {
        self.growth_percent.unwrap_or(Self::USUAL_GROWTH_PERCENT) / 100.0
    }
}

/// The limit of one function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    /// Its own time may grow by this many percent.
    Growth(f64),
    /// Its own time in a run may be this long, whatever it was before.
    Time(Duration),
}
