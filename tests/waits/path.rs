//! `preport path` on a parallel build whose longest chain is known.

use serde_json::json;

use crate::support::Scratch;
use crate::total_ns;

/// The chain is `first`, `second`, `last`. `aside` ends after `first`, and long before `second`.
///
/// The start of `aside` may be on the path: `second` starts beside it, and can wait for the
/// kernel's lock on a library that both map.
const MAKEFILE: &str = "\
all: first aside second ; ./last 30
first: ; ./first 30
second: first ; ./second 1.5
aside: first ; ./aside 0.3
.PHONY: all first second aside
";

#[test]
fn the_path_of_a_build_is_its_longest_chain() {
    let scratch = Scratch::new();
    scratch.write("Makefile", MAKEFILE);
    scratch.ok("$CC shares.c -o first; cp first last; cp /bin/sleep second; cp second aside
        $CC account.c -o account
        pcollect --off-cpu ./account times make -j2 >raw; psym raw >named");
    let times: serde_json::Value = serde_json::from_slice(&scratch.read("times")).unwrap();
    let path = scratch.json("preport path --format json named");
    let elapsed_ns = path["elapsed_ns"].as_f64().unwrap();
    assert_eq!(total_ns(&path, &[]), elapsed_ns);
    // `account` has its own start and end besides.
    let around_ns = total_ns(&path, &[("comm", "account")]);
    let ratio = elapsed_ns / times["elapsed"].as_f64().unwrap();
    assert!(ratio >= 1.0 && ratio - around_ns / elapsed_ns < 1.02, "{path:#}");
    for program in ["first", "last"] {
        assert!(total_ns(&path, &[("comm", program), ("function", "large")]) > 0.0, "{path:#}");
    }
    let sleep_ns =
        |path, comm| total_ns(path, &[("comm", comm), ("cause", "sleep, until [timer]")]);
    assert!((1.49e9..1.6e9).contains(&sleep_ns(&path, "second")), "{path:#}");
    assert_eq!(sleep_ns(&path, "aside"), 0.0, "{path:#}");

    let drawn = scratch.folded("preport path --named named | pfold --weight period");
    assert_eq!(drawn.total() as f64, elapsed_ns);
    assert!(drawn.weight("^last;_start;.*;main;large") > 0, "{drawn:?}");

    // A child lets make go on just before it takes the name of its new program.
    let wakers = scratch.folded("pfold --wakers named");
    let renamed = r"\[woken by\];(first|second|aside|last);.*;exec_mmap;";
    assert_eq!(wakers.weight(renamed), 0, "{wakers:?}");

    let of_one = scratch.json("preport path --format json --comm aside named");
    assert!(total_ns(&of_one, &[("comm", "first")]) > 0.0, "{of_one:#}");
    assert!(sleep_ns(&of_one, "aside") > 0.0, "{of_one:#}");
    assert_eq!(total_ns(&of_one, &[("comm", "last")]), 0.0);
    let part = scratch.json("preport path --format json --comm make --time 100ms,600ms named");
    assert_eq!(total_ns(&part, &[]), 0.5e9);
}

#[test]
fn a_waker_leaves_the_path_when_it_acts_however_late_its_wake_up_arrives() {
    let scratch = Scratch::new();
    let events = json!([
        {"name": "cpu-clock", "kind": "counter", "unit": "nanoseconds"},
        {"name": "off-cpu", "kind": "off_cpu", "unit": "nanoseconds", "reports_gaps": true},
    ]);
    let sample = |comm, tid, time_ns| {
        json!({"type": "sample", "event": "cpu-clock", "period": 100, "time_ns": time_ns,
            "comm": comm, "pid": tid, "tid": tid, "stack": ["work"]})
    };
    let wait = |state, time_ns, period, waker| {
        json!({"type": "sample", "event": "off-cpu", "period": period, "time_ns": time_ns,
            "comm": "reader", "pid": 1, "tid": 1, "stack": ["work"], "state": state, "waker": waker})
    };
    // The second wake-up starts before the reader has left its CPU.
    for (delay_ns, writer_ns, runnable_ns) in [(300, 400.0, 400.0), (5000, 101.0, 699.0)] {
        let waker =
            json!({"kind": "thread", "name": "writer", "pid": 2, "tid": 2, "delay_ns": delay_ns});
        let lines = [
            json!({"type": "header", "events": events}),
            sample("writer", 2, 50),
            wait("blocked", 100, 600, waker),
            wait("runnable", 700, 100, json!(null)),
            sample("reader", 1, 1000),
            json!({"type": "end"}),
        ];
        scratch.write("lines", lines.map(|line| format!("{line}\n")).concat());
        let path = scratch.json("pconvert --from jsonl lines | preport path --format json");
        assert_eq!(total_ns(&path, &[("comm", "writer")]), writer_ns, "{path:#}");
        assert_eq!(total_ns(&path, &[("comm", "reader"), ("cause", "cpu")]), runnable_ns);
        assert_eq!(total_ns(&path, &[]), path["elapsed_ns"].as_f64().unwrap());
    }
}
