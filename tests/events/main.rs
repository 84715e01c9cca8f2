//! Events on the real kernel: their syntax, tracepoints, probes, `--list` and `pstat`.

#[path = "../support/mod.rs"]
mod support;

mod counting;
mod hits;
mod names;
mod private;
mod probe_lifetime;
mod probes;
mod tracepoints;
