//! What `psym` does with its input and output, and with files that are not what they were.

#[path = "../support/mod.rs"]
mod support;

mod contract;
mod edited;
mod events;
mod files;
mod generated;

use support::Scratch;

/// A folder with `w`, built from `source`, and `w.raw`, recorded from it with `flags`.
fn recorded(source: &str, flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("$CC {source} -o w && pcollect {flags} -o w.raw -- ./w 300"));
    scratch
}

/// The ledger of the named stream that `script` prints, which must add up.
#[track_caller]
fn ledger(scratch: &Scratch, script: &str) -> serde_json::Value {
    let outcome = scratch.run(&format!("{script} | preport summary --format json"));
    let ledger: serde_json::Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let parts = ["user", "kernel", "guest", "idle"].map(|key| ledger[key].as_u64().unwrap());
    assert_eq!(ledger["samples"], parts.iter().sum::<u64>());
    ledger
}
