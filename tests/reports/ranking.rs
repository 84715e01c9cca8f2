//! The default view and the trees.

use perfpipe_formats::EventKind;
use perfpipe_formats::named::{Mode, Sample};

use crate::made_up::{Stream, clock, hit, traced};
use crate::support::Scratch;
use crate::{project, row};

/// 100 samples of work, 10 of them a guest's, and 25 idle ones.
fn mixed() -> Scratch {
    let (scratch, mut stream) = (Scratch::new(), Stream::new([clock(1000)]));
    let of = |mode: Mode| Sample { period: 1_000_000, mode: mode.into(), ..Sample::default() };
    stream.burn(20, "main;parse").burn(30, "main;?stripped").reset();
    stream.burn(15, "main;parse;lib_read;sys_read").burn(25, "main;lib_read");
    stream.add(10, ("qemu", 11), "", of(Mode::Guest)).add(25, ("swapper", 0), "", of(Mode::Idle));
    stream.save(&scratch, "mixed");
    scratch
}

fn recursive() -> Scratch {
    let (scratch, mut stream) = (Scratch::new(), Stream::new([clock(1000)]));
    stream
        .burn(50, "main;odd;even;odd;even;odd")
        .burn(30, "main;odd;odd;odd;leaf")
        .burn(20, "main;leaf");
    stream.save(&scratch, "recursive");
    scratch
}

#[test]
fn functions_are_ranked_and_every_sample_is_accounted_for() {
    let scratch = mixed();
    let table = scratch.json("preport --format json mixed");
    let expected = [
        "?stripped app 30 30 30.0",
        "lib_read lib.so 25 40 40.0",
        "parse app 20 35 35.0",
        "sys_read [kernel] 15 15 15.0",
        "main app 0 90 90.0",
    ];
    assert_eq!(project(&table, "function module self total total_percent"), expected);
    let text = scratch.ok("preport --hide-unresolved --hide-kernel mixed");
    let ledger = "45 of 125 samples; left out: 15 filtered, 30 unnamed, 10 guest, 25 idle; 0 lost";
    assert_eq!(text.lines().next(), Some(ledger));
    let text = scratch.ok("preport --threshold 15% mixed");
    assert!(text.contains("[k] sys_read") && text.contains("[.] parse"), "{text}");
    assert!(!text.contains("main"), "{text}");
}

#[test]
fn absolute_shares_survive_every_filter_and_relative_ones_rescale() {
    let scratch = mixed();
    let shares = |flags: &str| {
        let table = scratch.json(&format!("preport --format json {flags} mixed"));
        let parse = row(&table, "function", "parse");
        [&parse["self_percent"], &parse["total_percent"]].map(crate::number)
    };
    for flags in ["", "--hide-unresolved", "--hide-kernel", "--function parse", "--comm app"] {
        assert_eq!(shares(flags), [20.0, 35.0], "{flags}");
    }
    assert_eq!(shares("--hide-unresolved --percentage relative").map(f64::round), [33.0, 58.0]);
    assert_eq!(shares("--function parse --hide-kernel --percentage relative"), [100.0, 100.0]);
    let kernel = scratch.json("preport --format json --hide-user mixed");
    assert_eq!(project(&kernel, "function self_percent"), ["sys_read 15.0"]);
}

#[test]
fn a_hierarchy_nests_its_keys() {
    let flags = "--sort comm,module,function --hierarchy --threshold 20% --format json";
    let table = mixed().json(&format!("preport {flags} mixed"));
    let expected = [
        "0 app null null 90 90",
        "1 app app null 50 90",
        "2 app app ?stripped 30 30",
        "2 app app parse 20 35",
        "1 app lib.so null 25 40",
        "2 app lib.so lib_read 25 40",
    ];
    assert_eq!(project(&table, "depth comm module function self total"), expected);
}

#[test]
fn events_stand_side_by_side_and_fields_are_keys() {
    let scratch = Scratch::new();
    let mut stream = Stream::new([clock(1000), traced("io:read", EventKind::Tracepoint, &["fd"])]);
    stream.burn(3, "main;parse").add(6, ("app", 1), "main;load", hit(1, 0, &[4]));
    stream.add(2, ("app", 1), "main;parse", hit(1, 0, &[5]));
    stream.save(&scratch, "both");
    let table = scratch.json("preport --format json both");
    let keys = "function self cpu_clock_self_ns io_read_self io_read_self_percent";
    assert_eq!(
        project(&table, keys),
        ["parse 3 3000000 2 25.0", "load 0 0 6 75.0", "main 0 0 0 0.0"]
    );
    let text = scratch.ok("preport both");
    assert!(
        text.contains("cpu-clock     Self    Total  io:read") && text.contains("3.00 ms"),
        "{text}"
    );
    let table = scratch.json("preport -e io:read --sort fd --format json both");
    assert_eq!(project(&table, "fd self"), ["4 6", "5 2"]);
}

#[test]
fn hosts_stay_apart_and_rates_are_weighed() {
    let scratch = Scratch::new();
    for (host, frequency) in [("alpha", 100), ("beta", 1000)] {
        let mut stream = Stream::on(host, "x86_64", [clock(frequency)]);
        let sample = Sample { period: 1_000_000_000 / frequency, ..Sample::default() };
        stream.add(frequency as usize, ("app", 1), "main", sample);
        stream.save(&scratch, host);
    }
    let table = scratch.json("preport --sort pid --format json alpha beta");
    assert_eq!(
        project(&table, "host pid self self_percent"),
        ["beta 1 1000 50.0", "alpha 1 100 50.0"]
    );
}

#[test]
fn recursion_counts_once() {
    let scratch = recursive();
    let table = scratch.json("preport --order total --format json recursive");
    assert_eq!(
        project(&table, "function self total"),
        ["main 0 100", "odd 50 80", "leaf 50 50", "even 0 50"]
    );
    let tree = |flags: &str| {
        let table = scratch.json(&format!("preport tree {flags} --format json recursive"));
        project(&table, "depth function total").join(", ")
    };
    let down = "0 main 100, 1 odd 80, 2 even 50, 3 odd 50, 2 leaf 30, 1 leaf 20";
    assert_eq!(tree("--max-depth 3"), down);
    assert_eq!(
        tree("--bottom-up --max-depth 1"),
        "0 odd 50, 1 even 50, 0 leaf 50, 1 odd 30, 1 main 20"
    );
    assert_eq!(tree("--callees odd --max-depth 1"), "0 odd 80, 1 even 50, 1 leaf 30");
    assert_eq!(tree("--callers odd --max-depth 1"), "0 odd 80, 1 even 50, 1 main 30");
    assert_eq!(tree("--threshold 60%"), "0 main 100, 1 odd 80");
}

#[test]
fn a_very_deep_stack_is_no_trouble() {
    let (scratch, mut stream) = (Scratch::new(), Stream::new([clock(1000)]));
    stream.burn(2, &format!("main;{}leaf", "odd;even;".repeat(30_000)));
    stream.save(&scratch, "deep");
    let table = scratch.json("ulimit -s 1024; preport --format json deep");
    assert_eq!(row(&table, "function", "even")["total"], 2);
    for view in ["tree", "tree --bottom-up"] {
        let sizes = scratch.ok(&format!("ulimit -s 1024; preport {view} deep | wc -lL"));
        let sizes: Vec<usize> = sizes.split_whitespace().map(|n| n.parse().unwrap()).collect();
        assert!(sizes[0] > 60_000 && sizes[1] < 80, "{view}: {sizes:?}");
    }
}
