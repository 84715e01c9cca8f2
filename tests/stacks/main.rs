//! Workloads whose true stacks are known, through the whole pipeline with no flags.

#[path = "../support/mod.rs"]
mod support;

mod generated;
mod java;
mod known;
mod mapped;
mod matrix;
mod native;
mod node;
mod oracle;
mod programs;
mod roots;
mod runtimes;
mod scripts;

use support::{Folded, Scratch};

/// Runs `build`, then profiles `run`.
#[track_caller]
fn profile(build: &str, run: &str) -> Folded {
    profile_with("", build, run)
}

/// The same with flags for `pcollect`.
#[track_caller]
fn profile_with(flags: &str, build: &str, run: &str) -> Folded {
    let scratch = Scratch::new();
    scratch.ok(build);
    let folded = scratch.folded(&format!("pcollect {flags} -- {run} | psym | pfold"));
    assert!(folded.total() >= 40, "only {} samples", folded.total());
    folded
}

/// A prefix for a command that writes a perf map: it gets a /tmp of its own, which goes with it.
const OWN_TMP: &str = "unshare --mount sh own_tmp.sh";

/// Asserts that `least` of the samples match `pattern` and reach their root.
#[track_caller]
fn assert_whole(folded: &Folded, pattern: &str, least: f64) {
    let is_whole = |(stack, _): &&(String, u64)| !stack.contains("[truncated]");
    let mut whole = Folded(folded.0.iter().filter(is_whole).cloned().collect());
    let cut = folded.0.iter().filter(|line| !is_whole(line));
    // A cut stack counts against the share, and shows in the message with its frames apart.
    whole.0.extend(cut.map(|(stack, weight)| (stack.replace(';', " < "), *weight)));
    whole.assert_share(pattern, least);
}
