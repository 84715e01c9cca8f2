//! The frames of interpreted scripts, through the whole pipeline with no flags.

#[path = "../support/mod.rs"]
mod support;

mod events;
mod matrix;
mod notices;
mod pause;
mod python;
mod readers;
mod targets;

use support::{Folded, Scratch};

const PYTHON: &str = "/usr/bin/python3";
/// In each language's `sides`, what a sample may be, and what no sample can be.
const SIDES: &str = ";_start;.*driver.*(left_outer.*left_inner|right_outer.*right_inner)";
const MIXED_SIDES: &str = "left_.*right_|right_.*left_|driver[^;]*;[^;]*(left|right)_inner";

/// Shell text that defines `await CONDITION`, and ends the script's background jobs with it.
const JOBS: &str = r#"await() { for _ in $(seq 1000); do eval "$1" && return; sleep 0.02; done; exit 99; }
    trap 'kill $(jobs -p) 2>/dev/null' EXIT"#;

/// The samples that have a stack.
fn sampled(folded: Folded) -> Folded {
    let is_gap = |stack: &str| stack.ends_with("sampled]");
    Folded(folded.0.into_iter().filter(|(stack, _)| !is_gap(stack)).collect())
}

/// The stacks in which `pattern` is found.
fn only(folded: &Folded, pattern: &str) -> Folded {
    let pattern = regex::Regex::new(pattern).unwrap();
    Folded(folded.0.iter().filter(|(stack, _)| pattern.is_match(stack)).cloned().collect())
}

/// Records with `arguments`, and folds with `flags`.
#[track_caller]
fn profile(scratch: &Scratch, arguments: &str, flags: &str) -> Folded {
    sampled(scratch.folded(&format!("pcollect {arguments} | psym | pfold {flags}")))
}

#[track_caller]
fn assert_sides(folded: &Folded) {
    let driven = only(folded, "driver");
    assert!(driven.total() >= 50.max(folded.total() / 2), "{folded:#?}");
    driven.assert_share(SIDES, 0.8);
    driven.assert_share("left_inner", 0.25);
    driven.assert_share("right_inner", 0.25);
    assert_none(folded, MIXED_SIDES);
    assert!(folded.share(r"\[truncated\]|\[script\]") < 0.05, "{folded:#?}");
}

#[track_caller]
fn assert_none(folded: &Folded, pattern: &str) {
    let pattern = regex::Regex::new(pattern).unwrap();
    let found = folded.0.iter().find(|(stack, _)| pattern.is_match(stack));
    assert_eq!(found, None, "{pattern}");
}

/// The number of the line of a workload that has `text`.
fn line_of(scratch: &Scratch, file: &str, text: &str) -> usize {
    let source = String::from_utf8(scratch.read(file)).unwrap();
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}
