//! Turns the times of each run into estimates: of absolute time, of share, and of time corrected
//! for the machine's speed.
//!
//! A noisy machine moves all times together, which blurs absolute times. Shares do not blur, but
//! one function's gain is every other's loss. So a function is also measured against a yardstick:
//! the other functions, less those that changed. That holds only while the yardstick's own
//! absolute time could be the same on both sides, so a program that slows down as a whole is
//! judged by the clock.

use super::estimate::{Estimate, Series};

/// The chance, at each end, that the whole program is wrongly found to have changed.
pub(super) const PROGRAM_RISK: f64 = 0.01;

/// The chance, at each end, that an unchanged function is left out of the yardstick.
const YARDSTICK_RISK: f64 = 0.01;

/// Smaller functions than this many largest are always part of the yardstick.
const YARDSTICK_CANDIDATES: usize = 64;

/// Pairing pays only if the machine drifts. It is used where it narrows the interval to this
/// fraction, since always taking the narrower of two would pick the lucky one.
const PAIRING_GAIN: f64 = 0.75;

/// What is assumed when one run a side leaves nothing to measure: a variance of so many times the
/// sampling error, and a machine whose speed varies by this fraction.
const ASSUMED_DISPERSION: f64 = 2.1;
const ASSUMED_MACHINE_NOISE: f64 = 0.12;

/// An amount in each run: the base's runs, then the new ones.
pub(super) type Times = Vec<f64>;

/// How the runs were taken.
pub(super) struct Design {
    /// How many runs the base and the new side have.
    pub(super) runs: [usize; 2],
    /// The sides took turns, so that their runs pair up in order.
    pub(super) is_paired: bool,
    /// The amount that one sample stands for, in each run.
    pub(super) quanta: Times,
}

/// The evidence on one change.
#[derive(Clone, Copy, Debug)]
pub(super) struct Evidence {
    /// With the errors that could be measured.
    pub(super) measured: Estimate,
    /// With assumed errors too, if there is one run a side. An alarm rests on this one.
    pub(super) cautious: Estimate,
}

impl Design {
    pub(super) fn has_lone_runs(&self) -> bool {
        self.runs == [1, 1]
    }

    pub(super) fn means(&self, times: &[f64]) -> [f64; 2] {
        let (base, new) = times.split_at(self.runs[0]);
        [base, new].map(|side| side.iter().sum::<f64>() / side.len() as f64)
    }

    /// The change in absolute time.
    pub(super) fn absolute(&self, times: &[f64]) -> Evidence {
        let sides = self.sides(|run| (times[run], times[run] * self.quanta[run]));
        let mut estimate = Estimate::independent(&sides);
        if self.is_paired {
            let paired = Estimate::paired(&sides);
            let margin = |estimate: &Estimate| estimate.relative_margin(PROGRAM_RISK);
            if margin(&paired) < PAIRING_GAIN * margin(&estimate) {
                estimate = paired;
            }
        }
        self.evidence(estimate, ASSUMED_MACHINE_NOISE)
    }

    /// The new side's absolute time against a fixed amount.
    pub(super) fn against(&self, ceiling: f64, times: &[f64]) -> Evidence {
        let [_, new] = self.sides(|run| (times[run], times[run] * self.quanta[run]));
        self.evidence(Estimate::against(ceiling, &new), ASSUMED_MACHINE_NOISE)
    }

    /// The change in `times` as a fraction of `totals`.
    pub(super) fn share(&self, times: &[f64], totals: &[f64]) -> Estimate {
        Estimate::independent(&self.sides(|run| {
            let share = times[run] / totals[run];
            (share, share * (1.0 - share).max(0.0) * self.quanta[run] / totals[run])
        }))
    }

    /// The change in `times`, had `yardstick` taken the same time in every run.
    fn relative(&self, times: &[f64], yardstick: &[f64]) -> Option<Evidence> {
        // Less than half a sample is what rounding leaves of nothing.
        if yardstick.iter().zip(&self.quanta).any(|(time, quantum)| *time < quantum / 2.0) {
            return None;
        }
        let [usual, _] = self.means(yardstick);
        let sides = self.sides(|run| {
            let (time, scale) = (times[run], usual / yardstick[run]);
            let variance = time * self.quanta[run] * (1.0 + time / yardstick[run]);
            (time * scale, variance * scale * scale)
        });
        Some(self.evidence(Estimate::independent(&sides), 0.0))
    }

    fn evidence(&self, measured: Estimate, machine_noise: f64) -> Evidence {
        let cautious = match self.has_lone_runs() {
            true => measured.widened(ASSUMED_DISPERSION, machine_noise),
            false => measured,
        };
        Evidence { measured, cautious }
    }

    /// Splits the value and the sampling variance of each run between the sides.
    fn sides(&self, of_run: impl Fn(usize) -> (f64, f64)) -> [Series; 2] {
        let [base, new] = self.runs;
        [0..base, base..base + new].map(|runs| {
            let (values, variances): (Vec<_>, Vec<f64>) = runs.map(&of_run).unzip();
            let sampling_variance = variances.iter().sum::<f64>() / values.len() as f64;
            Series { values, sampling_variance }
        })
    }
}

/// The part of the program that did not change, which tells how fast the machine was in each run.
pub(super) struct Yardstick<'a> {
    design: &'a Design,
    times: Times,
    /// The ranks of the functions that are left out.
    changed: Vec<usize>,
}

impl<'a> Yardstick<'a> {
    /// Starts from the whole program, and leaves out one changed function at a time. `functions`
    /// come with their ranks, from the largest down.
    pub(super) fn new(
        design: &'a Design,
        totals: &[f64],
        functions: impl Iterator<Item = (usize, Times)>,
    ) -> Self {
        let mut yardstick = Self { design, times: totals.to_vec(), changed: Vec::new() };
        let mut candidates: Vec<_> = functions.take(YARDSTICK_CANDIDATES).collect();
        loop {
            let scores = candidates.iter().enumerate().filter_map(|(place, (rank, times))| {
                Some((place, yardstick.suspicion(*rank, times)?))
            });
            let Some((place, _)) = scores.max_by(|a, b| a.1.total_cmp(&b.1)) else {
                return yardstick;
            };
            let (rank, times) = candidates.remove(place);
            yardstick.times = yardstick.without(rank, &times);
            yardstick.changed.push(rank);
        }
    }

    /// The change in a function's time at a constant machine speed, if the yardstick can tell.
    pub(super) fn corrected(&self, rank: usize, times: &[f64]) -> Option<Evidence> {
        let others = self.without(rank, times);
        let clock = self.design.absolute(&others).cautious;
        self.design.relative(times, &others).filter(|_| !differs(&clock, PROGRAM_RISK))
    }

    /// If a function moved against the others: how much better its change explains the runs than
    /// theirs would.
    fn suspicion(&self, rank: usize, times: &[f64]) -> Option<f64> {
        let others = self.without(rank, times);
        let moved = self.design.relative(times, &others)?.cautious;
        let clock = self.design.absolute(&others).cautious;
        differs(&moved, YARDSTICK_RISK)
            .then(|| moved.excess(1.0).powi(2) - clock.excess(1.0).powi(2))
    }

    fn without(&self, rank: usize, times: &[f64]) -> Times {
        if self.changed.contains(&rank) {
            return self.times.clone();
        }
        self.times.iter().zip(times).map(|(all, own)| (all - own).max(0.0)).collect()
    }
}

fn differs(estimate: &Estimate, risk: f64) -> bool {
    estimate.chance_above(1.0).min(estimate.chance_below(1.0)) < risk
}
