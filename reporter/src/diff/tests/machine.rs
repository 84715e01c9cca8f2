//! A seeded model of a program on a noisy machine.

use std::f64::consts::TAU;
use std::fmt::Write;

use super::{Comparison, gate, runs_of};

/// Each function's name and its expected samples in a run.
pub(super) type Program = Vec<(String, f64)>;

/// How runs of the same code differ. Spreads are standard deviations of a logarithm.
#[derive(Clone, Copy, Default)]
pub(super) struct Noise {
    /// The spread of the machine's speed, which moves all of a run's times together.
    pub(super) speed: f64,
    /// The correlation of that speed from one run to the next.
    pub(super) drift: f64,
    /// The chance that a run is disturbed, and takes half as long again.
    pub(super) outliers: f64,
    /// The variance of a count, as a multiple of what independent samples would have.
    pub(super) dispersion: f64,
}

pub(super) struct Machine {
    noise: Noise,
    state: u64,
    pace: f64,
}

impl Machine {
    pub(super) fn new(noise: Noise) -> Self {
        Self { noise, state: 1, pace: 0.0 }
    }

    /// Runs the two programs in turns, and compares them under a limit of 5%.
    pub(super) fn compare(&mut self, runs: usize, base: &Program, new: &Program) -> Comparison {
        let (base, new): (Vec<_>, Vec<_>) =
            (0..runs).map(|_| (self.run(base), self.run(new))).unzip();
        let mut runs = runs_of(&base, &new);
        for side in &mut runs.sides {
            side.iter_mut().zip(1..).for_each(|(run, turn)| run.began_ns = turn);
        }
        Comparison::new(runs, &gate()).unwrap()
    }

    fn run(&mut self, program: &Program) -> String {
        let Noise { speed, drift, outliers, dispersion } = self.noise;
        self.pace = drift * self.pace + (1.0 - drift * drift).sqrt() * self.normal();
        let slowness =
            (speed * self.pace).exp() * if self.uniform() < outliers { 1.5 } else { 1.0 };
        let mut text = String::new();
        for (name, samples) in program {
            let count = dispersion * self.poisson(samples * slowness / dispersion);
            writeln!(text, "main;{name} {count}").unwrap();
        }
        text
    }

    /// SplitMix64, so that no library's update changes the runs.
    fn uniform(&mut self) -> f64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((mixed ^ mixed >> 31) >> 11) as f64 + 0.5) / (1u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()
    }

    fn poisson(&mut self, mean: f64) -> f64 {
        if mean > 50.0 {
            return (mean + mean.sqrt() * self.normal()).round();
        }
        let (mut count, mut time) = (0.0, -self.uniform().ln());
        while time < mean {
            count += 1.0;
            time -= self.uniform().ln();
        }
        count
    }
}
