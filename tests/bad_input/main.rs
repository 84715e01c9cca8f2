//! Gives the real tools damaged, oversized and hostile input.

#[path = "../support/mod.rs"]
mod support;

mod cuts;
mod findings;
mod limits;
mod names;
mod streams;

/// Starts a script that has 1 GB of address space, and a minute of CPU time for each process.
const CONFINED: &str = "ulimit -v 1000000 -t 60";

/// Commands that read the named stream `in`, and can show any samples.
const READERS: [&str; 12] = [
    "pfold in",
    "preport in",
    "preport summary in",
    "preport tree in",
    "preport script in",
    "preport hist in",
    "preport html in",
    "pconvert --to jsonl in",
    "pconvert --to pprof in",
    "pconvert --to firefox in",
    "pconvert --to speedscope in",
    "pdiff --base in --new in",
];
