//! Compares two sets of runs, function by function, and tells regressions from noise.
//!
//! [`Runs`] reads the profiles, `functions` matches their functions across builds, `measure`
//! estimates each change, and `verdict` judges it. `docs/ci.md` explains the method to users.

mod comparison;
mod estimate;
mod functions;
mod inlining;
mod matched;
mod measure;
mod names;
mod picture;
mod report;
mod runs;
#[cfg(test)]
mod tests;
mod verdict;

use std::time::Duration;

pub use comparison::Comparison;
pub use runs::{Runs, Side};
pub use verdict::Verdict;

/// What the new side is held to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The growth, in percent of its own time, that fails a function or the whole program. With
    /// `None` only budgets can fail.
    pub growth_percent: Option<f64>,
    /// The share of the program, in percent, under which a function is too small to matter.
    pub floor_percent: f64,
    /// Limits for named functions, which hold in place of the other two.
    pub budgets: Vec<(String, Budget)>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { growth_percent: None, floor_percent: 1.0, budgets: Vec::new() }
    }
}

impl Limits {
    /// The growth that verdicts are given for when none is set.
    const USUAL_GROWTH_PERCENT: f64 = 5.0;

    fn growth(&self) -> f64 {
        self.growth_percent.unwrap_or(Self::USUAL_GROWTH_PERCENT) / 100.0
    }
}

/// The limit of one function.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Budget {
    /// Its own time may grow by this many percent.
    Growth(f64),
    /// Its own time in a run may be this long, whatever it was before.
    Time(Duration),
}

/// Why runs cannot be compared.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A named stream cannot be read.
    #[error(transparent)]
    Stream(#[from] perfpipe_profile::ScanError),
    /// Folded text cannot be read.
    #[error(transparent)]
    Folded(#[from] perfpipe_formats::lines::LineError),
    /// A run has nothing to compare.
    #[error("the run has no samples to compare: make it longer, raise -F, or widen the filters")]
    EmptyRun,
    /// A filter leaves nothing of a run.
    #[error("{0}")]
    Filter(String),
    /// A side has no run.
    #[error("each side needs at least one run")]
    EmptySide,
    /// Two runs measure different things.
    #[error(
        "this run measures {0}, and an earlier one {1}: choose a common event with -e, or give \
         only named streams or only folded files"
    )]
    Mismatch(String, String),
    /// A budget cannot be checked.
    #[error("the budget for {0} cannot be checked: {1}")]
    Budget(String, String),
}
