//! Whole pipelines on stripped programs whose debug info is elsewhere.

mod debuginfod;
mod folders;
mod names;
#[path = "../support/mod.rs"]
mod support;

use support::Scratch;

const INLINED: &str = r";main;host;wrapper;inner$";
/// Matches when the innermost frame is the program's and has no name.
const UNNAMED: &str = r";w\+0x[0-9a-f]+$";

/// Records the stripped program `w` into `run.raw`. `kept` has it and its debug file.
fn recorded() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("set -e; $CC inline.c -o w; mkdir kept
                objcopy --only-keep-debug w kept/w.debug; strip w
                objcopy --add-gnu-debuglink=kept/w.debug w; cp w kept
                pcollect -q -o run.raw -- env -i ./w");
    scratch
}
