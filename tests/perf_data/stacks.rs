//! Every way to record gives perf's own counts and stacks.

use std::collections::BTreeMap;

use crate::support::Scratch;
use crate::{RECORD, WORKLOAD, counts, counts_by_perf, ledger, scratch_with};

/// The stacks from `main` inwards, and their counts.
type Stacks = BTreeMap<String, u64>;

fn from_main(stacks: impl IntoIterator<Item = (String, u64)>) -> Stacks {
    let mut tails = Stacks::new();
    for (stack, count) in stacks {
        if let Some((_, tail)) = stack.split_once(";main;") {
            *tails.entry(tail.to_owned()).or_default() += count;
        }
    }
    tails
}

fn stacks_by_perf(scratch: &Scratch) -> Stacks {
    let text = scratch.ok("perf script -i perf.data --no-inline -F ip,sym");
    from_main(text.split("\n\n").map(|sample| {
        let names = sample.lines().rev().filter_map(|line| line.split_whitespace().nth(1));
        (names.flat_map(|name| [";", name]).collect(), 1)
    }))
}

fn assert_agrees(compiler_flags: &str, record: &str, psym: &str) {
    let scratch = scratch_with(compiler_flags);
    scratch.ok(&format!("{RECORD} -e cpu-clock:u -c 1000000 {record}"));
    assert_eq!(counts(&ledger(&scratch, psym)), counts_by_perf(&scratch));
    let (ours, perfs) = (from_main(scratch.folded("pfold named").0), stacks_by_perf(&scratch));
    assert!(perfs["large"] > 30, "{perfs:?}");
    for function in ["large", "medium", "small"] {
        assert_eq!(ours.get(function), perfs.get(function), "{function}");
    }
}

#[test]
fn frame_pointers() {
    assert_agrees("-O0 -fno-omit-frame-pointer", &format!("-g {WORKLOAD}"), "psym perf.data");
}

#[test]
fn stack_copies_of_any_size() {
    for size in [1024, 8192, 65528] {
        assert_agrees("", &format!("--call-graph dwarf,{size} {WORKLOAD}"), "psym perf.data");
    }
}

#[test]
fn the_output_is_the_same_at_any_thread_count() {
    let scratch = scratch_with("");
    scratch.ok(&format!("{RECORD} -F 4999 -m 16M --call-graph dwarf g++ -c names.cpp"));
    let sums = scratch.ok("for n in 1 2 7; do psym -j $n perf.data | cksum; done");
    assert!(sums.lines().count() == 3 && sums.lines().all(|it| sums.starts_with(it)), "{sums}");
}

#[test]
fn compressed() {
    assert_agrees("", &format!("-z --call-graph dwarf {WORKLOAD}"), "psym perf.data");
}

#[test]
fn through_a_pipe() {
    for flags in ["", "-z"] {
        let record = format!("{flags} --call-graph dwarf -o - {WORKLOAD} > perf.data");
        assert_agrees("", &record, "cat perf.data | psym");
    }
}

#[test]
fn a_file_through_a_pipe() {
    assert_agrees("", &format!("--call-graph dwarf {WORKLOAD}"), "cat perf.data | psym");
}

#[test]
fn children_and_build_ids_in_mappings() {
    let record = "--buildid-mmap --call-graph dwarf sh -c './w 100 & ./w 100; wait'";
    assert_agrees("", record, "psym perf.data");
}

#[test]
fn a_process_that_was_running() {
    let scratch = scratch_with("");
    let folded = scratch.folded(&format!(
        "./w 100000 & trap \"kill $!\" EXIT; until [ /proc/$!/exe -ef w ]; do sleep 0.01; done
         {RECORD} -F 999 --call-graph dwarf -p $! -o - -- sleep 0.5 | psym | pfold"
    ));
    folded.assert_share(r"^w;_start;.*;main;(large|medium|small)\b", 0.9);
}

#[test]
fn build_ids_in_the_mappings_that_perf_makes_up_for_a_running_process() {
    // With a delay, a dummy event that comes second asks for the mappings.
    let scratch = scratch_with("-fno-omit-frame-pointer");
    let folded = scratch.folded(&format!(
        "./w 100000 & trap \"kill $!\" EXIT; until [ /proc/$!/exe -ef w ]; do sleep 0.01; done
         {RECORD} -F 999 -g --buildid-mmap -D 1 -p $! -- sleep 0.3 && psym perf.data | pfold"
    ));
    folded.assert_share(r";(large|medium|small)\b", 0.9);
}
