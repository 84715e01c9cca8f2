//! `pfold`, `flamegraph` and `pconvert`, on streams whose contents are known exactly.

#[path = "../browser/mod.rs"]
mod browser;
#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "flamegraph")]
mod pictures;
