//! How often the gate is right, over many seeded comparisons.

use super::machine::{Machine, Noise, Program};
use super::{Comparison, Verdict, named};

const TRIALS: usize = 400;

/// As measured on a virtual machine: speed varies by 3%, and counts 2.1 times more than dice.
const USUAL: Noise = Noise { speed: 0.03, drift: 0.0, outliers: 0.0, dispersion: 2.1 };
/// A shared runner, whose speed wanders by tens of percent.
const DRIFTING: Noise = Noise { speed: 0.15, drift: 0.9, ..USUAL };
/// One whose every run is a fresh draw, and now and then a bad one.
const ERRATIC: Noise = Noise { speed: 0.1, outliers: 0.05, ..USUAL };

/// The 60/30/10 program with 4,000 samples a run, each function's time multiplied by a factor.
fn shares(factors: [f64; 3]) -> Program {
    let parts = [("large", 2400.0), ("medium", 1200.0), ("small", 400.0)].into_iter().zip(factors);
    parts.map(|((name, samples), factor)| (name.to_owned(), samples * factor)).collect()
}

const SAME: [f64; 3] = [1.0; 3];

/// The fraction of comparisons that pass each of `tests`.
fn rates<const N: usize>(
    noise: Noise,
    runs: usize,
    [base, new]: [Program; 2],
    tests: [fn(&Comparison) -> bool; N],
) -> [f64; N] {
    let mut machine = Machine::new(noise);
    let comparisons: Vec<_> = (0..TRIALS).map(|_| machine.compare(runs, &base, &new)).collect();
    tests.map(|test| comparisons.iter().filter(|c| test(c)).count() as f64 / TRIALS as f64)
}

fn fails(comparison: &Comparison) -> bool {
    comparison.verdict() == Verdict::Regressed
}

fn passes(comparison: &Comparison) -> bool {
    comparison.verdict() <= Verdict::Unchanged
}

fn names_small_alone(comparison: &Comparison) -> bool {
    named(comparison, Verdict::Regressed) == ["small"]
        && comparison.program.verdict != Verdict::Regressed
}

#[test]
fn identical_code_seldom_fails_and_normally_passes() {
    for (noise, least_passing) in [(USUAL, 0.93), (DRIFTING, 0.85), (ERRATIC, 0.5)] {
        let [failed, passed] = rates(noise, 10, [shares(SAME), shares(SAME)], [fails, passes]);
        assert!(failed <= 0.02 && passed >= least_passing, "{failed} failed, {passed} passed");
    }
}

#[test]
fn few_runs_raise_no_more_false_alarms() {
    for runs in [1, 2, 3] {
        // Nothing tells a lone run that was disturbed from a slower program.
        let outliers = if runs == 1 { 0.0 } else { ERRATIC.outliers };
        for noise in [USUAL, DRIFTING, Noise { outliers, ..ERRATIC }] {
            let [failed] = rates(noise, runs, [shares(SAME), shares(SAME)], [fails]);
            assert!(failed <= 0.05, "{failed} failed with {runs} runs");
        }
    }
}

#[test]
fn many_functions_raise_no_more_false_alarms() {
    let flat: Program = (0..60).map(|n| (format!("f{n}"), 800.0 / f64::from(n + 4))).collect();
    let [failed, passed] = rates(USUAL, 10, [flat.clone(), flat], [fails, passes]);
    assert!(failed <= 0.04 && passed >= 0.8, "{failed} failed, {passed} passed");
}

#[test]
fn a_fifth_more_in_a_tenth_of_the_program_is_named_alone() {
    for noise in [USUAL, DRIFTING, ERRATIC] {
        let [found] =
            rates(noise, 10, [shares(SAME), shares([1.0, 1.0, 1.2])], [names_small_alone]);
        assert!(found >= 0.95, "{found}");
    }
}

#[test]
fn a_thousand_independent_samples_a_run_are_nearly_enough_for_that() {
    let programs = [shares([0.25; 3]), shares([0.25, 0.25, 0.3])];
    let noise = Noise { dispersion: 1.0, ..USUAL };
    let [found, passed] = rates(noise, 10, programs, [names_small_alone, passes]);
    assert!(found >= 0.85 && passed <= 0.06, "{found} found, {passed} passed");
}

#[test]
fn growth_of_the_largest_function_is_not_diluted() {
    let names_large = |c: &Comparison| named(c, Verdict::Regressed) == ["large"];
    let [found] = rates(ERRATIC, 10, [shares(SAME), shares([1.15, 1.0, 1.0])], [names_large]);
    assert!(found >= 0.9, "{found}");
}

#[test]
fn one_functions_gain_is_not_blamed_on_the_others() {
    for noise in [USUAL, DRIFTING, ERRATIC] {
        let credits_large = |c: &Comparison| named(c, Verdict::Improved) == ["large"];
        let programs = [shares(SAME), shares([0.7, 1.0, 1.0])];
        let [failed, credited] = rates(noise, 10, programs, [fails, credits_large]);
        assert!(failed <= 0.04 && credited >= 0.9, "{failed} failed, {credited} credited");
    }
}

#[test]
fn everything_twice_as_slow_fails() {
    for (noise, runs) in [(USUAL, 1), (USUAL, 3), (DRIFTING, 5), (DRIFTING, 10), (ERRATIC, 10)] {
        let [failed] = rates(noise, runs, [shares(SAME), shares([2.0; 3])], [fails]);
        assert!(failed >= 0.99, "{failed} with {runs} runs");
    }
}

#[test]
fn everything_a_tenth_slower_seldom_passes_however_noisy_the_machine() {
    for (noise, least_failing) in [(USUAL, 0.9), (DRIFTING, 0.6), (ERRATIC, 0.1)] {
        let [failed, passed] = rates(noise, 10, [shares(SAME), shares([1.1; 3])], [fails, passes]);
        assert!(failed >= least_failing && passed <= 0.15, "{failed} failed, {passed} passed");
    }
}

#[test]
fn intervals_hold_the_truth() {
    let holds = |comparison: &Comparison| {
        comparison.rows.iter().all(|row| {
            let truth = if row.function.name == "small" { 1.2 } else { 1.0 };
            let [low, high] = row.absolute.interval(row.risk);
            (low..high).contains(&truth)
        })
    };
    for noise in [USUAL, DRIFTING] {
        let [held] = rates(noise, 10, [shares(SAME), shares([1.0, 1.0, 1.2])], [holds]);
        assert!(held >= 0.92, "{held}");
    }
}

#[test]
fn the_runs_asked_for_mostly_settle_it() {
    let (base, new) = (shares(SAME), shares([1.15; 3]));
    let mut machine = Machine::new(Noise { speed: 0.1, ..USUAL });
    let asked: Vec<_> =
        (0..200).filter_map(|_| machine.compare(4, &base, &new).runs_needed()).collect();
    let settles = |runs: &&usize| machine.compare(**runs, &base, &new).runs_needed().is_none();
    let settled = asked.iter().filter(settles).count();
    assert!(asked.len() > 100 && 2 * settled > asked.len(), "{settled} of {}", asked.len());
}
