//! Run times and waits for a CPU.

use perfpipe_formats::named::Switch;
use perfpipe_formats::{End, EventKind, Lost};

use crate::made_up::{Stream, hit, traced};
use crate::support::Scratch;
use crate::{number, project, row};

#[test]
#[ignore = "needs root"]
fn two_spinners_on_one_cpu_wait_half_the_time() {
    let scratch = Scratch::new();
    scratch.ok("$CC rivals.c -o rivals -pthread");
    for preset in ["--sched", "--off-cpu"] {
        let table = scratch.json(&format!(
            "pcollect {preset} --command-output truth -- ./rivals | psym | preport sched --format json"
        ));
        let mut names = project(&table, "comm");
        names.sort();
        assert_eq!(names, ["caller", "sleeper", "spinner", "spinner"], "{preset}");
        // It is half on a quiet machine, and more where others want that CPU too.
        let truth = String::from_utf8(scratch.read("truth")).unwrap();
        assert_eq!(truth.lines().count(), 2);
        for (tid, waited) in truth.lines().filter_map(|line| line.split_once(' ')) {
            let spinner = row(&table, "tid", tid.parse::<u32>().unwrap());
            let (ours, waited) = (number(&spinner["wait_percent"]), waited.parse::<f64>().unwrap());
            assert!(ours > 40.0 && (ours - waited).abs() < 8.0, "{preset}: {waited} but {spinner}");
            assert!((180e6..300e6).contains(&number(&spinner["run_ns"])), "{preset}: {spinner}");
        }
        let sleeper = row(&table, "comm", "sleeper");
        assert!(
            number(&sleeper["switches"]) >= 40.0 && number(&sleeper["run_ns"]) < 50e6,
            "{sleeper}"
        );
        assert_eq!(sleeper["woken_by"], "caller", "{sleeper}");
    }
}

#[test]
fn the_worst_wait_has_its_time_and_its_waker() {
    let scratch = Scratch::new();
    let event = |name, fields: &[&str]| traced(name, EventKind::Tracepoint, fields);
    let mut stream = Stream::new([
        event("sched:sched_switch", &["prev_pid", "prev_state", "next_pid", "next_comm"]),
        event("sched:sched_wakeup", &["pid"]),
        event("sched:sched_migrate_task", &["pid"]),
    ]);
    let (reader, writer) = (("reader", 1), ("writer", 12));
    for (thread, sample) in [
        (reader, hit(0, 10, &[1, 1, 12, 0])),
        (writer, hit(1, 30, &[1])),
        (writer, hit(2, 31, &[1])),
        (writer, hit(0, 70, &[12, 0, 1, 0])),
        (reader, hit(0, 75, &[1, 256, 12, 0])),
        (writer, hit(0, 85, &[12, 1, 1, 0])),
        (reader, hit(0, 100, &[1, 16, 0, 0])),
    ] {
        stream.add(1, thread, "", sample);
    }
    stream.save(&scratch, "named");
    let keys = "comm run_ns wait_ns switches migrations mean_wait_ns max_wait_ns max_wait_at_ns max_wait_cause";
    let expected =
        ["reader 30 50 3 1 25 40 30 woken by writer (12)", "writer 70 5 2 0 5 5 70 preempted"];
    assert_eq!(project(&scratch.json("preport sched --format json named"), keys), expected);
    assert_eq!(
        project(&scratch.json("preport sched --comm reader --format json named"), keys),
        expected[..1]
    );
}

#[test]
fn a_wait_at_the_end_counts_and_a_run_whose_start_was_lost_does_not() {
    let scratch = Scratch::new();
    let fields = ["prev_pid", "prev_state", "next_pid", "next_comm"];
    let mut stream = Stream::new([traced("sched:sched_switch", EventKind::Tracepoint, &fields)]);
    stream.writer.lost(&Lost { time_ns: 5, count: 1, ..Lost::default() }).unwrap();
    stream.add(1, ("starved", 1), "", hit(0, 10, &[1, 0, 0, 0]));
    let end = End { time_ns: 100, ..End::default() };
    scratch.write("named", stream.writer.finish(&end).unwrap().0);
    let table = scratch.json("preport sched --format json named");
    assert_eq!(project(&table, "comm run_ns wait_ns"), ["starved 0 90"]);
}

#[test]
fn switch_records_stand_in_for_tracepoints_that_the_kernel_omits() {
    let scratch = Scratch::new();
    let fields = ["prev_pid", "prev_state", "next_pid", "next_comm"];
    let mut stream = Stream::new([traced("sched:sched_switch", EventKind::Tracepoint, &fields)]);
    // No tracepoint shows it get the CPU back, nor leave it at 70.
    for (time_ns, out, is_traced) in [
        (10, true, true),
        (15, false, false),
        (30, true, true),
        (40, false, false),
        (70, true, false),
        (80, false, false),
    ] {
        if is_traced {
            stream.add(1, ("app", 1), "", hit(0, time_ns, &[1, 0, 12, 0]));
        }
        stream.writer.switch(&Switch { time_ns, thread: 1, cpu: 0, out, preempted: out }).unwrap();
    }
    stream.add(1, ("app", 1), "", hit(0, 100, &[1, 32, 0, 0]));
    stream.save(&scratch, "named");
    let table = scratch.json("preport sched --format json named");
    assert_eq!(project(&table, "comm run_ns wait_ns switches"), ["app 75 25 4"]);
}

#[test]
#[ignore = "needs root"]
fn switches_that_are_seen_from_one_side_are_refused() {
    let record = "pcollect -e sched:sched_switch -- python3 -c 'import time; [time.sleep(0.001) for _ in range(50)]'";
    let outcome = Scratch::new().run(&format!("{record} | psym | preport sched"));
    assert!(outcome.status == 2 && outcome.stderr.contains("--sched"), "{outcome:?}");
}
