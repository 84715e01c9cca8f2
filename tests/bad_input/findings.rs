//! Replays the inputs with which fuzzing has found a fault. A file's extension is its fuzz target.

use std::fs;

use crate::support::{Scratch, project};
use crate::{CONFINED, READERS};

const TRACE_READERS: [&str; 5] = [
    "preport syscalls in",
    "preport latency in",
    "preport sched in",
    "preport c2c in",
    "preport annotate '*' in",
];

fn readers(target: &str) -> Vec<&'static str> {
    match target {
        "raw" | "perf_data" => vec!["psym --sysroot . in"],
        "named" => [&READERS[..], &TRACE_READERS].concat(),
        "folded" => vec!["flamegraph in", "pconvert --from folded in", "pdiff --base in --new in"],
        "jsonl" => vec!["pconvert --from jsonl in"],
        "pprof" => vec!["pconvert --from pprof in"],
        _ => panic!("no tool reads {target} files"),
    }
}

#[test]
fn every_case_gives_a_result_or_a_refusal() {
    let scratch = Scratch::new();
    for entry in fs::read_dir(project().join("tests/bad_input/cases")).unwrap() {
        let path = entry.unwrap().path();
        fs::copy(&path, scratch.path("in")).unwrap();
        for reader in readers(path.extension().unwrap().to_str().unwrap()) {
            let outcome = scratch.run(&format!("{CONFINED}; {reader} >/dev/null"));
            let is_orderly =
                matches!(outcome.status, 0 | 2) && !outcome.stderr.contains("panicked");
            assert!(is_orderly, "`{reader}` on {}: {outcome:?}", path.display());
        }
    }
}
