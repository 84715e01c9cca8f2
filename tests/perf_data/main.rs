//! psym on what the real perf records: its counts, and its stacks wherever they are whole.

mod damage;
mod events;
mod matrix;
mod names;
mod stacks;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;

use perfpipe_formats::Ledger;
use perfpipe_formats::named::Reader;
use support::Scratch;

/// perf without its slow extras: the thread that follows BPF programs, and copies in `~/.debug`.
/// A later `-o` overrides this one.
const RECORD: &str = "perf record -q --no-bpf-event -N -o perf.data";

/// About a quarter of a second of `shares.c`.
const WORKLOAD: &str = "./w 200";

/// A scratch folder with `w`, which is `shares.c` built with `flags`.
fn scratch_with(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("$CC {flags} shares.c -o w"));
    scratch
}

/// The ledger of what `script` prints, which must be a named stream.
#[track_caller]
fn ledger(scratch: &Scratch, script: &str) -> Ledger {
    scratch.ok(&format!("{script} > named"));
    let bytes = scratch.read("named");
    let mut reader = Reader::new(&bytes[..]);
    while reader.read().unwrap().is_some() {}
    reader.ledger().clone()
}

/// How many samples perf finds in `perf.data`, by event.
fn counts_by_perf(scratch: &Scratch) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for line in scratch.ok("perf script -i perf.data -G -F event").lines() {
        *counts.entry(line.trim().trim_end_matches(':').to_owned()).or_default() += 1;
    }
    counts
}

/// The same by psym.
fn counts(ledger: &Ledger) -> BTreeMap<String, u64> {
    let sampled = ledger.events.iter().filter(|event| event.samples > 0);
    sampled.map(|event| (event.event.clone(), event.samples)).collect()
}
