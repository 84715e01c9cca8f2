//! The stack edits that all readers share.

use perfpipe_formats::named::{StackEnd, State};

use crate::recording::{MS, Recording, clock, off_cpu, wait};
use crate::support::Scratch;

fn recording() -> Scratch {
    let mut recording = Recording::new(&[clock(1000), off_cpu()]);
    recording.add(1, "app;main;eval;eval+step;malloc@libc.so.6;fault@[kernel]");
    recording.add(2, "app;main;Map<int>::find(int);hash");
    // The numbers of frames and stacks start again.
    recording.writer.reset().unwrap();
    recording.add(4, "app;main;Map<long>::find(long)");
    recording.add_with(8, "app;eval;call;eval;call;leaf", |s| s.end = StackEnd::CopyFull.into());
    recording.add_with(1, "app;main;read@libc.so.6", wait(State::Blocked, 16 * MS));
    recording.saved()
}

/// The folded lines without their thread.
fn lines(scratch: &Scratch, script: &str) -> String {
    scratch.ok(script).replace("app;", "").trim_end().replace('\n', " | ")
}

#[test]
fn each_edit_gives_exactly_its_stacks() {
    let scratch = recording();
    for (flags, expected) in [
        ("--ignore 'eval,[blocked]' --short-names", "main;Map::find 4 | main;Map::find;hash 2"),
        ("--root eval", "eval;call;eval;call;leaf 8 | eval;eval;step;malloc;fault 1"),
        ("--root step", "step;malloc;fault 1"),
        ("--prune eval --function eval", "[truncated];eval 8 | main;eval 1"),
        ("--prune main --function main", "main 7 | main;[blocked] 16"),
        ("--root call --prune eval", "call;eval 8"),
        ("--function step --hide eval,fault", "main;step;malloc 1"),
        ("--function step --hide step", "main;eval;eval;malloc;fault 1"),
        ("--function step --hide-module libc,kernel", "main;eval;eval;step 1"),
        ("--function find --hide find", "main 4 | main;hash 2"),
        ("--function hash --hide '*'", "app 2"),
        ("--root eval --collapse-recursion", "eval;call;leaf 8 | eval;step;malloc;fault 1"),
        ("--function leaf --collapse-recursion --hide call", "[truncated];eval;leaf 8"),
    ] {
        assert_eq!(lines(&scratch, &format!("pfold {flags} p")), expected, "{flags}");
    }
}

#[test]
fn every_reader_sees_the_edited_stacks() {
    let scratch = recording();
    let edits = "--hide hash --short-names";
    let expected = lines(&scratch, &format!("pfold {edits} p"));
    assert!(expected.contains("main;Map::find 6"), "{expected}");
    let script = format!("pconvert --to jsonl {edits} p | pconvert --from jsonl | pfold");
    assert_eq!(lines(&scratch, &script), expected);
    for reader in [
        "preport p",
        "preport tree p",
        "preport script p",
        "pconvert --to speedscope p",
        "pdiff --format json --base p --new p",
    ] {
        let text = scratch.run(&format!("{reader} {edits}")).stdout;
        assert!(text.contains("Map::find") && !text.contains("hash"), "{reader}: {text}");
    }
}

#[test]
fn the_ledger_line_accounts_for_dropped_and_edited_samples() {
    let (scratch, edits) = (recording(), "--ignore leaf --hide hash,fault p");
    let text = scratch.ok(&format!("preport {edits}"));
    let line = text.lines().next().unwrap();
    assert!(line.starts_with("8 of 16 samples; left out: 8 filtered"), "{line}");
    assert!(line.ends_with("; 3 with edited stacks"), "{line}");
    assert_eq!(scratch.json(&format!("preport summary --format json {edits}"))["edited"], 3);
    assert!(scratch.run(&format!("pfold {edits}")).stderr.contains("3 stacks edited"));
}
