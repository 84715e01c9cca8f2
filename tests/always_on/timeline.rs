//! The parts of a recording are one timeline, with dates.

use perfpipe_formats::named::{Sample, Writer};
use perfpipe_formats::{End, Event, Header};

use crate::support::Scratch;
use crate::{PRELUDE, assert_contains, built, recorded};

const MINUTE_NS: u64 = 60_000_000_000;
/// 2026-03-01T02:00Z.
const FIRST_NS: u64 = 1_772_330_400_000_000_000;

/// Writes the part of minute `number`, which has a sample in each second.
fn write_part(scratch: &Scratch, number: u64) {
    let event = Event {
        name: "cpu-clock".into(),
        unit: Event::NANOSECONDS.into(),
        frequency: 1,
        ..Event::default()
    };
    let start_ns = (5 + number) * MINUTE_NS;
    let header = Header {
        events: vec![event],
        start_ns,
        wall_start_ns: FIRST_NS + number * MINUTE_NS,
        origin_ns: Some(5 * MINUTE_NS),
        part_ns: MINUTE_NS,
        ..Header::default()
    };
    let mut writer = Writer::new(Vec::new(), &header).unwrap();
    for second in 0..60 {
        let time_ns = start_ns + second * MINUTE_NS / 60;
        writer.sample(&Sample { time_ns, period: MINUTE_NS / 60, ..Sample::default() }).unwrap();
    }
    let end = End { time_ns: start_ns + MINUTE_NS, ..End::default() };
    scratch.write(&format!("parts/{number:02}"), writer.finish(&end).unwrap().0);
}

fn half_an_hour() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("mkdir parts; echo notes >parts/README");
    (0..30).for_each(|number| write_part(&scratch, number));
    scratch
}

#[test]
fn a_range_of_the_parts_is_the_same_range_of_the_whole() {
    let scratch = recorded();
    scratch.ok("psym raw -o whole; mkdir parts; psym raw --rotate 100ms -o parts/%n.named.zst");
    for range in ["250ms,550ms", "0s,50ms", "450ms,", "-1h"] {
        let whole = scratch.ok(&format!("pfold --weight period --time {range} whole"));
        for parts in ["parts", "parts/*"] {
            assert_eq!(scratch.ok(&format!("pfold --weight period --time {range} {parts}")), whole);
        }
        assert!(range.starts_with('0') || whole.contains("large"), "{range}");
    }
    assert_eq!(scratch.ok("pfold --time -2h,-1h whole"), "");
}

#[test]
fn a_folder_gives_only_the_parts_that_overlap_the_dates() {
    let scratch = half_an_hour();
    scratch
        .ok("cd parts; gzip -k 10; zstd -q --rm 11; gzip 12; mkdir sub; mv 13 sub; cp 14 14.old");
    for (zone, range, shown, streams) in [
        ("UTC0", "2026-03-01T02:10,2026-03-01T02:15", 300, 5),
        ("EST5", "2026-02-28T21:10:30,2026-02-28T21:11:10", 40, 2),
        ("EST5", "2026-03-01T03:29+01:00,", 60, 1),
        ("EST5", "2026-02-01,2026-03-01T02:01Z", 60, 1),
        ("UTC0", "90s,3m", 90, 2),
    ] {
        let summary =
            scratch.json(&format!("TZ={zone} preport summary --format json --time {range} parts"));
        assert_eq!(
            (&summary["shown"], &summary["streams"]),
            (&shown.into(), &streams.into()),
            "{range}"
        );
    }
    let summary = scratch.ok("TZ=EST5 preport summary parts");
    assert_contains(&summary, "From 2026-02-28T21:00:00-05:00 to 2026-02-28T21:30:00-05:00");
    let missed = scratch.run("TZ=UTC0 pfold --time 2027-01-01, parts");
    assert_contains(
        &missed.stderr,
        "they start from 2026-03-01T02:00:00+00:00 to 2026-03-01T02:29",
    );
    assert_contains(&scratch.run("pfold --time 2026-02-30, parts").stderr, "expected a time such");
}

#[test]
fn parts_that_were_joined_into_one_file_are_not_skipped() {
    let scratch = half_an_hour();
    let script = "mkdir joined; cat parts/[0-9]* >joined/all; pfold --time 20m,21m joined";
    assert_eq!(scratch.folded(script).total(), 60);
}

#[test]
fn every_reader_takes_folders_and_compressed_streams() {
    let scratch = recorded();
    scratch.ok("mkdir d; psym raw -o d/p.zst; psym raw -o p.gz; psym raw -o p; zstd -t d/p.zst; gzip -t p.gz");
    for reader in ["pfold", "preport", "preport html", "pconvert --to jsonl"] {
        let plain = scratch.ok(&format!("{reader} p"));
        for input in ["d", "p.gz", "<d/p.zst"] {
            assert!(scratch.ok(&format!("{reader} {input}")) == plain, "{reader} {input}");
        }
    }
    assert_contains(&scratch.run("pdiff --format json --base d --new p.gz").stdout, "large");
    let cut = scratch.run("head -c -20 p.gz | pfold");
    assert!(cut.status == 2 && cut.stdout.contains("large"), "{cut:?}");
}

/// To the collector, a suspend is the same as a step: the time of day has moved, and its clock has not.
#[test]
fn dates_follow_a_step_of_the_clock() {
    let scratch = built();
    scratch.ok(&format!(
        "{PRELUDE}; $CC -shared -fPIC stepped_clock.c -o stepped.so; ./shares 1000000 &
         LD_PRELOAD=$PWD/stepped.so pcollect -p $! -- sh -c 'sleep 0.3; touch step; sleep 1.5' | psym -o p"
    ));
    let soon = scratch.ok("date -d '+30 minutes' -Iseconds");
    let shown = |range: String| scratch.folded(&format!("pfold --time {range} p")).total();
    let (before, after) = (shown(format!(",{}", soon.trim())), shown(format!("{},", soon.trim())));
    assert!(before > 0 && after > 0, "{before} and {after}");
    assert_eq!(before + after, shown("0s,1m".into()));
}
