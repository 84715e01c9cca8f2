//! Cache lines that threads contend for.

use perfpipe_formats::named::{DataAccess, Sample};

use crate::made_up::{Stream, clock};
use crate::support::Scratch;
use crate::{project, rows};

fn estimate(flags: &str) -> serde_json::Value {
    Scratch::new().json(&format!(
        "$CC {flags} neighbours.c -o neighbours -pthread
         pcollect --mem -F 4999 -- ./neighbours | psym | preport c2c --format json"
    ))
}

#[test]
#[ignore = "needs perf events"]
fn neighbouring_counters_rank_first_until_they_are_padded_apart() {
    let table = estimate("");
    assert_eq!(project(&table, "variable sharing offsets")[0], "counters false [0,8]");
    let first = &rows(&table)[0];
    assert_eq!(first["tids"].as_array().unwrap().len(), 2);
    let access = &first["accesses"][0];
    assert!(
        access["line"] == 22 && access["file"].to_string().contains("neighbours.c"),
        "{access}"
    );
    let padded = estimate("-DPADDED");
    assert!(padded["shown"].as_u64() > Some(100), "{padded}");
    assert!(!project(&padded, "sharing").contains(&"false".to_owned()), "{padded:#}");
}

#[test]
#[ignore = "needs perf events"]
fn one_counter_for_both_is_true_sharing() {
    assert_eq!(project(&estimate("-DSHARED"), "variable sharing offsets")[0], "counters true [0]");
}

#[test]
#[ignore = "needs perf events"]
fn breakpoints_confirm_a_known_line() {
    let table = Scratch::new().json(
        "$CC -no-pie neighbours.c -o neighbours -pthread
         at=0x$(nm neighbours | grep ' counters$' | cut -d' ' -f1)
         watch=$(printf 'mem:%#x/8:w,mem:%#x/8:w' $at $((at + 8)))
         pcollect -e $watch -c 100 --call-graph none -- ./neighbours | psym | preport c2c --format json",
    );
    assert_eq!(project(&table, "sharing offsets"), ["false [0,8]"]);
    assert_eq!(table["estimated"], false);
}

#[test]
fn hardware_sources_rank_lines_and_only_overlapping_writers_contend() {
    const LOAD: u64 = 0x02;
    const STORE: u64 = 0x04;
    const HITM: u64 = LOAD | 0x10 << 19;
    let (scratch, mut stream) = (Scratch::new(), Stream::new([clock(1000)]));
    let accesses = [
        // Busy, and falsely shared.
        (1, 0x1000, STORE, 9, 0..9),
        (2, 0x1008, LOAD, 9, 0..9),
        // Quieter, but the hardware saw it bounce.
        (1, 0x2000, STORE, 1, 0..9),
        (2, 0x2000, HITM, 1, 0..9),
        // Only read; then written before the reader starts; then the same address in another process.
        (1, 0x3000, LOAD, 9, 0..9),
        (2, 0x3008, LOAD, 9, 0..9),
        (1, 0x4000, STORE, 9, 0..2),
        (2, 0x4008, LOAD, 9, 5..9),
        (11, 0x3010, STORE, 9, 0..9),
    ];
    for (tid, address, source, count, times) in accesses {
        let data = Some(DataAccess { address, source, ..DataAccess::default() });
        for time_ns in [times.start, times.end] {
            stream.add(count, ("app", tid), "f", Sample { time_ns, data, ..Sample::default() });
        }
    }
    stream.save(&scratch, "named");
    let table = scratch.json("preport c2c --format json named");
    assert_eq!(
        project(&table, "address sharing samples hitm"),
        ["8192 true 4 2", "4096 false 36 0"]
    );
    assert!(!scratch.ok("preport c2c named").contains("estimate"));
}
