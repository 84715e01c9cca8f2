//! Time that has no stack, and cycles as time, in folded text and through every export and import.

use perfpipe_formats::named::{Gap, Sample, State};
use perfpipe_formats::{Event, Lost, Total};
use serde_json::{Value, json};

use crate::recording::{MS, Recording, START_NS, clock, event, off_cpu, wait};
use crate::support::Scratch;

const FOLDED: &str = "app;main;nap;[off-cpu] 20\napp;main;work 40\ndd;[kernel, not sampled] 25\n\
                      io;[lost] 9\nshort;[unsampled] 6\n";

fn gap(gap: Gap, period: u64) -> impl Fn(&mut Sample) {
    move |sample| (sample.gap, sample.period) = (gap.into(), period)
}

/// 40 samples of a millisecond, at 2 GHz if `main` is cycles, a wait, and gaps of each kind.
fn profile(main: Event) -> Scratch {
    let speed = if main.unit == Event::CYCLES { 2 } else { 1 };
    let mut recording = Recording::new(&[Event { reports_gaps: true, ..main }, off_cpu()]);
    recording.add_with(40, "app;main;work", |sample| sample.period *= speed);
    recording.add_with(1, "app;main;nap", wait(State::OffCpu, 20 * MS));
    recording.add_with(20, "short", gap(Gap::Unsampled, 3 * MS / 10));
    recording.add_with(1, "dd", gap(Gap::Kernel, 25 * MS)).add_with(
        1,
        "io",
        gap(Gap::Lost, 9 * MS),
    );
    recording.writer.lost(&Lost { time_ns: START_NS, count: 500, ..Lost::default() }).unwrap();
    recording.writer.total(&Total { unseen_kernel_ns: 25 * MS, ..Total::default() }).unwrap();
    recording.saved()
}

fn cycles() -> Event {
    event("cycles", Event::CYCLES, 1000)
}

#[test]
fn gaps_are_drawn_under_their_threads_and_filtered_like_samples() {
    let scratch = profile(clock(1000));
    assert_eq!(scratch.ok("pfold p"), FOLDED);
    assert_eq!(scratch.ok("pfold --comm dd p"), "dd;[kernel, not sampled] 25\n");
    assert_eq!(scratch.ok("pfold --state off-cpu p"), "app;main;nap;[off-cpu] 20\n");
    assert_eq!(scratch.ok("pfold --function '[lost]' p"), "io;[lost] 9\n");
    assert_eq!(scratch.ok("pfold --comm dd --time 71ms, p"), "dd;[kernel, not sampled] 15\n");
}

#[test]
fn gaps_become_cycles_at_the_measured_speed() {
    let folded = profile(cycles()).folded("pfold -e cycles --weight period p");
    assert_eq!(folded.weight("work"), 80 * MS);
    assert!(folded.weight("kernel").abs_diff(50 * MS) < MS, "{}", folded.weight("kernel"));
}

#[test]
fn thousands_of_small_gaps_keep_their_sum_on_lines_of_their_own() {
    let mut recording = Recording::new(&[clock(1000)]);
    recording.add(100, "app;work");
    for thread in 0..2000 {
        let name = format!("t{thread}");
        recording.add_with(1, &name, gap(Gap::Unsampled, 6 * MS / 10));
        recording.add_with(1, &name, gap(Gap::Kernel, 4 * MS / 10));
    }
    let scratch = recording.saved();
    for flags in ["", "--time-order"] {
        let folded = scratch.folded(&format!("pfold {flags} p"));
        assert_eq!(
            ["work", "unsampled", "kernel"].map(|name| folded.weight(name)),
            [100, 1200, 800]
        );
    }
}

#[test]
fn gaps_come_back_from_every_format_and_are_still_no_samples() {
    let scratch = profile(clock(1000));
    for (there, back, samples) in [
        ("pconvert --to jsonl p", "jsonl", 41),
        ("pconvert --to jsonl p | grep '\"stack\"'", "jsonl", 41),
        ("pconvert --to pprof p", "pprof", 41),
        ("pfold p", "folded", 60),
    ] {
        scratch.ok(&format!("{there} | pconvert --from {back} > back"));
        assert_eq!(scratch.ok("pfold back"), FOLDED, "{there}");
        let summary = scratch.json("preport summary --format json back");
        let figures = ["samples", "unsampled_percent", "lost_percent"].map(|key| &summary[key]);
        assert_eq!(json!(figures), json!([samples, 31.0, 9.0]), "{there}");
    }
    let viewer = scratch.json("pconvert --to firefox p");
    assert_eq!(weights(&viewer).iter().sum::<f64>().round(), 100.0);
    let viewer = scratch.json("pconvert --to speedscope p");
    let ends = viewer["profiles"].as_array().unwrap().iter().map(|lane| lane["endValue"].as_u64());
    assert_eq!(ends.flatten().sum::<u64>(), 100 * MS);
}

fn weights(firefox: &Value) -> Vec<f64> {
    let threads = firefox["threads"].as_array().unwrap().iter();
    let weights = threads.flat_map(|thread| thread["samples"]["weight"].as_array().unwrap());
    weights.filter_map(Value::as_f64).collect()
}

#[test]
fn the_kernel_time_of_a_stream_without_gaps_is_drawn_once() {
    let mut recording = Recording::new(&[clock(1000)]);
    recording.add(3, "app;work");
    recording.writer.total(&Total { unseen_kernel_ns: 7 * MS, ..Total::default() }).unwrap();
    let (scratch, expected) = (recording.saved(), "[kernel, not sampled] 7\napp;work 3\n");
    assert_eq!(scratch.ok("pfold p"), expected);
    assert_eq!(scratch.ok("pconvert --to jsonl p | pconvert --from jsonl | pfold"), expected);
    let summary = scratch.json("preport summary --format json p");
    assert_eq!([&summary["cpu_ns"], &summary["unsampled_ns"]], [10 * MS, 7 * MS]);
}

#[test]
#[ignore = "needs Go"]
fn the_exports_give_cycles_their_measured_time() {
    // The recording asks for 4,000 samples a second, gets 1,000, and has many tiny first periods.
    let mut recording = Recording::new(&[event("cycles", Event::CYCLES, 4000)]);
    recording.add_with(300, "short;start", |sample| sample.period = 1);
    recording.add_with(100, "app;work", |sample| sample.period = 3 * MS);
    let scratch = recording.saved();
    let top =
        scratch.ok("pconvert --to pprof -o p.gz p; go tool pprof -top -sample_index=cpu p.gz");
    assert!(top.contains("100% of 100ms total"), "{top}");
    let interval = scratch.json("pconvert --to firefox p")["meta"]["interval"].as_f64().unwrap();
    assert!((interval - 1.0).abs() < 0.01, "{interval}");
    assert_eq!(
        scratch.json("preport summary --format json p")["cpu_ns"].as_u64().unwrap() / MS,
        100
    );
}
