//! Decides whether a change is a regression, and how many runs would settle one that is in doubt.

use super::measure::Evidence;

/// The doubt that is accepted about the size of a change: that a regression is in truth within the
/// limit, or that a pass hides a growth beyond the tolerance.
const SIZE_RISK: f64 = 0.1;

/// A growth over the limit does not pass if it misses significance by less than this factor.
const NEAR_MISS: f64 = 2.0;

/// Nobody will do more runs than this, so the search for a number ends here.
pub(super) const MOST_RUNS: usize = 10_000;

/// What became of a function or of the whole program, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It shrank by more than the limit, and not by chance.
    Improved,
    /// The runs speak against a growth that matters.
    Unchanged,
    /// The runs can neither show a regression nor rule one out.
    Inconclusive,
    /// It grew by more than the limit, and not by chance.
    Regressed,
}

impl Verdict {
    /// The word that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Improved => "improved",
            Self::Unchanged => "unchanged",
            Self::Inconclusive => "inconclusive",
            Self::Regressed => "regressed",
        }
    }
}

/// What one change is held to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rule {
    /// The growth that is allowed, as a fraction.
    pub(super) limit: f64,
    /// An amount too small to matter.
    pub(super) floor: f64,
    /// The chance of a false alarm that this test may spend.
    pub(super) risk: f64,
}

impl Rule {
    pub(super) fn judge(&self, Evidence { measured, cautious }: Evidence) -> Verdict {
        let chance = cautious.chance_above(1.0);
        if chance < self.risk && cautious.chance_above(1.0 + self.limit) < SIZE_RISK {
            return Verdict::Regressed;
        }
        if cautious.chance_below(1.0) < self.risk
            && cautious.chance_below(1.0 / (1.0 + self.limit)) < SIZE_RISK
        {
            return Verdict::Improved;
        }
        // No number of runs tells a growth just under the limit from one just over it. So a pass
        // needs an estimate within the limit, and runs that rule out twice the limit.
        let is_suspect = measured.new > (1.0 + self.limit) * measured.base + self.floor
            || (measured.ratio() > 1.0 + self.limit && chance < NEAR_MISS * self.risk);
        let tolerance = 1.0 + 2.0 * self.limit + self.floor / measured.base;
        let is_cleared = measured.base == 0.0 || measured.chance_below(tolerance) < SIZE_RISK;
        if is_cleared && !is_suspect { Verdict::Unchanged } else { Verdict::Inconclusive }
    }

    /// The runs a side that would settle the verdict, if the means and spreads so far held.
    pub(super) fn runs_needed(&self, evidence: Evidence, now: [usize; 2]) -> usize {
        let is_settled = |runs: &usize| {
            let projected = evidence.cautious.projected(now, *runs);
            self.judge(Evidence { measured: projected, cautious: projected })
                != Verdict::Inconclusive
        };
        let first = (now[0].min(now[1]) + 1).max(3);
        let mut counts = std::iter::successors(Some(first), |runs| Some(runs + 1 + runs / 20));
        counts.find(|runs| *runs >= MOST_RUNS || is_settled(runs)).unwrap_or(first).min(MOST_RUNS)
    }
}
