//! One line of a comparison.

use super::estimate::Estimate;
use super::functions::Function;
use super::limits::Budget;
use super::verdict::Verdict;

/// What a row is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    /// All functions together.
    Program,
    /// The time from the command's start to its end, in nanoseconds whatever the runs measure.
    Elapsed,
    Function,
}

/// The findings on one subject.
#[derive(Clone, Debug)]
pub(super) struct Row {
    pub(super) subject: Subject,
    /// Empty unless the subject is a function.
    pub(super) function: Function,
    pub(super) absolute: Estimate,
    pub(super) share: Estimate,
    /// The change at a constant machine speed, if the verdict rests on that.
    pub(super) corrected: Option<Estimate>,
    /// The risk at each end of its intervals.
    pub(super) risk: f64,
    pub(super) budget: Option<Budget>,
    pub(super) is_under_floor: bool,
    pub(super) verdict: Verdict,
    pub(super) runs_needed: Option<usize>,
}

impl Row {
    /// The name that a budget for [`Subject::Elapsed`] goes by.
    pub(super) const ELAPSED: &str = "[elapsed time]";

    pub(super) fn name(&self) -> &str {
        match self.subject {
            Subject::Program => "[whole program]",
            Subject::Elapsed => Self::ELAPSED,
            Subject::Function => &self.function.name,
        }
    }
}
