//! Stacks that only the BPF program can copy, and the kernel's copy that stands in for it.

#[path = "../support/mod.rs"]
mod support;

mod bytes;
mod fallback;
mod shapes;
mod targets;

use support::{Folded, Scratch};

/// What `stacks.c` gives for the step `deep`. A counted repetition would make the search slow.
const DEEP: &str = "deep;(deep;)+";

/// A scratch folder with `./stacks`, built by `compiler`.
fn with_stacks(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} stacks.c -pthread -o stacks"));
    scratch
}

/// The folded stacks of `pcollect ARGUMENTS`.
fn profile(scratch: &Scratch, arguments: &str) -> Folded {
    scratch.folded(&format!("pcollect {arguments} | psym | pfold"))
}

/// Asserts that there are samples in `leaf`, and that all but a few have the stack `pattern`.
#[track_caller]
fn assert_whole(folded: &Folded, leaf: &str, pattern: &str) {
    let in_leaf = folded.0.iter().filter(|(stack, _)| stack.split(';').any(|frame| frame == leaf));
    let in_leaf = Folded(in_leaf.cloned().collect());
    assert!(in_leaf.total() >= 10, "{} of {} are in {leaf}", in_leaf.total(), folded.total());
    in_leaf.assert_share(pattern, 0.98);
}
