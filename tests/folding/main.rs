//! `pfold`, `flamegraph` and `pconvert`, mostly on streams whose contents are known exactly.

#[path = "../browser/mod.rs"]
mod browser;
#[path = "../support/mod.rs"]
mod support;

mod edits;
mod exports;
mod filters;
mod folded_text;
mod gaps;
mod json_lines;
#[cfg(feature = "flamegraph")]
mod pictures;
mod pprof_input;
mod recording;
