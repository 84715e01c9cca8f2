//! The ledger by weight, and gaps in the views.

use perfpipe_formats::named::{Gap, Sample, StackEnd, State};
use perfpipe_formats::{Event, EventKind, Lost};
use serde_json::json;

use crate::made_up::{Stream, clock};
use crate::support::Scratch;

const MS: u64 = 1_000_000;

/// 1,000 ms in all: 200 sampled, 250 in one truncated wait, 190 lost, 300 and 60 unsampled.
fn profile() -> Scratch {
    let with_gaps = |event| Event { reports_gaps: true, ..event };
    let off_cpu = Event { name: "off-cpu".into(), kind: EventKind::OffCpu.into(), ..clock(0) };
    let mut stream = Stream::new([clock(1000), off_cpu].map(with_gaps));
    let wait = Sample { event: 1, state: State::OffCpu.into(), ..Sample::default() };
    let gap = |gap: Gap, period| Sample { gap: gap.into(), period, ..Sample::default() };
    stream.burn(200, "main;work");
    let end = StackEnd::CopyFull.into();
    stream.add(1, ("app", 1), "nap", Sample { period: 250 * MS, end, ..wait.clone() });
    stream.add(1, ("app", 1), "", Sample { gap: Gap::Lost.into(), period: 190 * MS, ..wait });
    stream.add(1000, ("short", 2), "", gap(Gap::Unsampled, 3 * MS / 10));
    stream.add(1, ("dd", 3), "", gap(Gap::Kernel, 60 * MS));
    stream.writer.lost(&Lost { event: 1, count: 1, ..Lost::default() }).unwrap();
    let scratch = Scratch::new();
    stream.save(&scratch, "p");
    scratch
}

#[test]
fn the_ledger_and_its_limits_go_by_weight() {
    let scratch = profile();
    let summary = scratch.json("preport summary --format json p");
    let counts = ["samples", "lost", "truncated", "cpu_ns", "unsampled_ns", "unseen_kernel_ns"];
    let expected = json!([201, 1, 1, 560 * MS, 360 * MS, 60 * MS]);
    assert_eq!(json!(counts.map(|key| &summary[key])), expected);
    for (flaw, percent) in [("lost", 19), ("truncated", 25), ("unsampled", 36)] {
        assert_eq!(summary[format!("{flaw}_percent")], f64::from(percent));
        let run = |limit| scratch.run(&format!("preport summary --max-{flaw} {limit}% p"));
        let (kept, broken) = (run(percent + 1), run(percent - 1));
        assert_eq!((kept.status, broken.status), (0, 1));
        assert!(broken.stderr.contains(&format!("{percent}.00% of the time is {flaw}")));
    }
}

#[test]
fn views_give_gaps_their_share_and_no_samples() {
    let scratch = profile();
    for view in ["", "tree"] {
        let table = scratch.json(&format!("preport {view} --format json p"));
        let rows = table["rows"].as_array().unwrap();
        let row = rows.iter().find(|row| row["function"] == "[unsampled]").unwrap();
        assert_eq!(json!([row["self"], row["self_percent"]]), json!([0, 30.0]));
        assert_eq!(rows.iter().filter_map(|row| row["self"].as_u64()).sum::<u64>(), 201);
        assert_eq!([&table["samples"], &table["shown"]], [201, 201]);
    }
    let by_name = scratch.json("preport --sort comm --format json p");
    assert_eq!(by_name["rows"][2]["comm"], "dd");
    assert_eq!(by_name["rows"][2]["self_ns"], 60 * MS);
    assert_eq!(scratch.json("preport hist --by comm --format json p")["shown"], 201);
    assert!(scratch.ok("preport --comm dd p").contains("[kernel, not sampled]"));
    assert!(scratch.ok("preport script --comm dd p").contains("[kernel, not sampled]"));
}
