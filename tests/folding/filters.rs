//! The filters that all readers share.

use crate::recording::{Recording, START_NS, clock, read_event, read_fields};
use crate::support::Scratch;

/// The weights are powers of two, so a total says exactly which samples passed.
fn recordings() -> Scratch {
    let mut first = Recording::new(&[clock(1000)]);
    first.add(1, "app;main;ns::parse(int)+next;malloc@libc.so.6").add(2, "app;main;draw");
    first.add_with(4, "worker;start@libc.so.6;read@[kernel]", |sample| sample.cpu = Some(5));
    let scratch = first.saved();
    let mut second = Recording::on("beta", "1", &[clock(1000)]);
    second.add(8, "app;main");
    second.save(&scratch, "q");
    scratch
}

#[test]
fn each_filter_keeps_exactly_its_samples() {
    let scratch = recordings();
    let reading = format!("--time {}.0005,", START_NS / 1_000_000_000);
    for (flags, total) in [
        ("-p 10", 15),
        ("-t 13,99", 4),
        ("-C 1,4-7", 4),
        ("--comm 'work*'", 4),
        ("--comm app", 15),
        ("--module libc", 1),
        ("--module kernel,/opt/libc.so.6", 5),
        ("--function main --host alpha", 3),
        ("--function ns::parse,draw", 3),
        ("--function next", 1),
        ("--function parse", 1),
        ("--label rank=1", 8),
        ("--label rank=1 --label rank=0", 15),
        ("--time 1ms,3ms --host alpha", 2),
        ("--time ,0.001", 2),
        (&reading, 13),
    ] {
        assert_eq!(scratch.folded(&format!("pfold {flags} p q")).total(), total, "{flags}");
    }
}

#[test]
fn a_filter_that_matches_nothing_is_said_with_the_nearest_matches() {
    let scratch = recordings();
    for (flags, said) in [
        ("--function maloc", "--function maloc matches nothing; nearest: malloc"),
        ("--function pars", "nearest: ns::parse"),
        ("--hide maloc", "--hide maloc matches nothing; nearest: malloc"),
        ("--hide-module libx.so.6", "nearest: libc.so.6"),
        ("--prune drow", "nearest: draw"),
        ("--root drow", "nearest: draw"),
        ("--ignore drow", "nearest: draw"),
        ("--comm wroker,app", "--comm wroker matches nothing; nearest: worker"),
        ("--module libx.so.6", "nearest: libc.so.6"),
        ("-e cycles", "the input has cpu-clock"),
        ("-p 777", "the input has 10"),
        ("-C 9", "the input has 0, 5"),
        ("--host betta", "nearest: beta"),
        ("--label rnak=1", "nearest: rank"),
        ("--label rank=7", "the input has 0, 1"),
        ("--state blocked", "the input has cpu"),
        ("--where fd=1", "the input has none"),
        ("--time 5s,", "the last sample is at 0.007s"),
    ] {
        let outcome = scratch.run(&format!("pfold -q {flags} p q"));
        assert!(
            outcome.stderr.contains(said) && outcome.stderr.lines().count() == 1,
            "{outcome:?}"
        );
    }
}

#[test]
fn fields_compare_as_numbers_or_as_text() {
    let mut recording = Recording::new(&[read_event()]);
    for (count, fd, buf, path) in [(1, -1, u64::MAX, "/a"), (2, 3, 16, "/b"), (4, 10, 16, "x")] {
        recording.add_with(count, "app;f", |s| s.fields = read_fields(fd, buf, path.as_bytes()));
    }
    let scratch = recording.saved();
    for (flags, total) in [
        ("fd=-1", 1),
        ("buf=0xFFFFFFFFFFFFFFFF", 1),
        ("buf=16 --where 'fd>3'", 4),
        ("fd=3 --where fd=10", 6),
        ("'path=/*' -e sys_enter_read", 3),
        ("'path!=/a'", 6),
    ] {
        assert_eq!(scratch.folded(&format!("pfold --where {flags} p")).total(), total, "{flags}");
    }
    assert!(scratch.run("pfold --where bfu=1 p").stderr.contains("nearest: buf"));
    assert!(scratch.run("pfold --where buf=0x11 p").stderr.contains("nearest: 0x10"));
}
