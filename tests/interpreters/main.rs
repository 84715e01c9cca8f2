//! The frames of interpreted scripts, through the whole pipeline with no flags.

#[path = "../support/mod.rs"]
mod support;

mod events;
mod matrix;
mod notices;
mod pause;
mod php;
mod python;
mod readers;
mod ruby;
mod targets;
mod together;

use support::{CROSSED_SIDES, Folded, Scratch};

const PYTHON: &str = "/usr/bin/python3";
/// What a sample of each language's `sides` may be.
const SIDES: &str =
    ";__libc_start_main;.*driver.*(left_outer.*left_inner|right_outer.*right_inner)";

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
    assert_sides_apart(folded);
    assert!(folded.share(r"\[truncated\]|\[script\]") < 0.05, "{folded:#?}");
}

/// Neither side calls the other, and no inner function lacks its caller.
#[track_caller]
fn assert_sides_apart(folded: &Folded) {
    assert_none(folded, &format!("{CROSSED_SIDES}|driver[^;]*;[^;]*(left|right)_inner"));
}

#[track_caller]
fn assert_none(folded: &Folded, pattern: &str) {
    let pattern = regex::Regex::new(pattern).unwrap();
    let found = folded.0.iter().find(|(stack, _)| pattern.is_match(stack));
    assert_eq!(found, None, "{pattern}");
}

/// Asserts that each stack which `spin` has printed, as its language sees it, is that of some
/// samples in the stream `named`, and that all samples in `spin` have one of them. A line of `said`
/// is `FUNCTION:LINE` for each caller, outermost first and joined by `;`.
#[track_caller]
fn assert_own_account(scratch: &Scratch, said: &str, same: impl Fn(&str) -> String) {
    let folded = scratch.folded("pfold --script-frames --lines --function spin --prune spin named");
    let place = regex::Regex::new(r" \([^;]*?(:\d+)\)").unwrap();
    let said: std::collections::BTreeSet<_> = said.lines().map(&same).collect();
    let (mut unseen, mut right) = (said.clone(), 0);
    for (stack, weight) in &folded.0 {
        // Without BPF, the native frames are cut at the large frame at the base of Ruby's threads.
        let whole = stack.replace(";[truncated]", "");
        let callers = whole.split_once(';').unwrap().1.rsplit_once(';').map_or("", |it| it.0);
        let callers = same(&place.replace_all(callers, "$1"));
        assert!(said.contains(&callers) || stack.contains('['), "{callers}\nis not in {said:#?}");
        right += if said.contains(&callers) { *weight } else { 0 };
        unseen.remove(&callers);
    }
    assert!(unseen.is_empty() && right * 100 >= folded.total() * 95, "{unseen:#?} {folded:#?}");
}

/// The number of the line of a workload that has `text`.
fn line_of(scratch: &Scratch, file: &str, text: &str) -> usize {
    let source = String::from_utf8(scratch.read(file)).unwrap();
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}
