//! Periods, groups, tracepoints and time off the CPU.

use perfpipe_formats::raw::Record;

use crate::stream::Stream;
use crate::{assert_contains, built, with_jobs};

#[test]
fn a_fixed_period_samples_one_hit_in_so_many() {
    let scratch = built(&["refault"]);
    scratch.ok("taskset -c 0 pcollect -e page-faults -c 100 -o out ./refault 5000");
    let stream = Stream::read(&scratch, "out");
    assert_eq!(stream.samples().count() as u64, stream.total(0).count / 100);
    assert!(stream.total(0).count >= 5000 && stream.samples().all(|sample| sample.period == 100));
}

#[test]
fn a_group_with_s_reads_its_members_at_each_sample() {
    let scratch = built(&["refault"]);
    scratch
        .ok("taskset -c 0 pcollect -e '{minor-faults,page-faults}:S' -c 100 -o out ./refault 5000");
    let stream = Stream::read(&scratch, "out");
    assert!(stream.samples().count() >= 50);
    for sample in stream.samples().skip(5) {
        let readings: Vec<_> = sample.readings.iter().map(|r| (r.event, r.delta)).collect();
        assert_eq!((sample.event, readings), (0, vec![(0, 100), (1, 100)]));
    }
}

#[test]
fn a_tracepoint_loses_nothing_at_default_settings() {
    let scratch = built(&[]);
    scratch.ok("pcollect -e syscalls:sys_enter_read,syscalls:sys_enter_write \
                --command-output /dev/null -- tail -c1G /dev/zero >out");
    let stream = Stream::read(&scratch, "out");
    let sized = |event: u32, bytes| {
        let count = stream.header.events[event as usize].field("count").unwrap();
        let samples = stream.samples().filter(|sample| sample.event == event);
        samples.filter(|s| count.read(&s.fields).unwrap().as_integer() == Some(bytes)).count()
    };
    assert_eq!((sized(0, 8192), sized(1, 4096), stream.lost(|_| true)), (131_072, 262_142, 0));
    assert!(stream.samples().all(|sample| sample.stack.is_empty() && sample.user_chain.is_empty()));
}

#[test]
fn a_filter_runs_in_the_kernel_and_g_adds_stacks() {
    let scratch = built(&[]);
    let record = |filter| {
        format!(
            "pcollect -g -e syscalls:sys_enter_write --filter '{filter}' -o out \
             dd if=/dev/zero of=/dev/null bs=77 count=5"
        )
    };
    scratch.ok(&record("count == 77"));
    let stream = Stream::read(&scratch, "out");
    assert_eq!(stream.samples().map(|sample| sample.stack.len()).collect::<Vec<_>>(), [1; 5]);
    let outcome = scratch.run(&record("size == 77"));
    assert_eq!(outcome.status, 125);
    assert_contains(&outcome.stderr, "count");
}

#[test]
fn waits_come_out_as_wall_time() {
    let scratch = built(&["waits"]);
    // Waiting for a CPU counts too, so on a busy machine the workload must not have to.
    let urgent =
        if scratch.run("chrt -f 1 true").status == 0 { "chrt -f 1" } else { "nice -n -20" };
    for mode in ["auto", "dwarf"] {
        let script =
            format!("{urgent} pcollect --off-cpu --call-graph {mode} ./waits | psym | pfold");
        let folded = scratch.folded(&script);
        for (function, share) in [("wait_for_io", 0.6), ("nap", 0.2), ("compute", 0.2)] {
            let found = folded.share(&format!(";main;{function}"));
            assert!((found - share).abs() < 0.05, "{mode}, {function}: {found:.3} in {folded:?}");
        }
    }
}

#[test]
fn without_privileges_waits_have_durations_alone() {
    let scratch = built(&[]);
    let outcome = scratch.run(&scratch.as_nobody("pcollect --off-cpu sleep 0.5 | psym | pfold"));
    assert_contains(&outcome.stderr, "no stacks");
    let folded = crate::support::Folded::parse(&outcome.stdout);
    assert!(folded.weight(r"^sleep;.*\[off-cpu\]") >= 450, "{folded:?}");
}

#[test]
fn a_thread_that_sleeps_throughout_has_its_wait_and_its_stack() {
    let scratch = built(&["crowd"]);
    let folded = scratch.folded(&with_jobs(
        "./crowd 3 60 >said & await '[ -s said ]'; sleep 0.2
         pcollect --off-cpu -p $! --duration 0.3 | psym | pfold",
    ));
    assert!(folded.weight(r"^crowd;.*start_thread;idle;.*\[blocked\]") >= 3 * 290, "{folded:?}");
}

#[test]
fn scheduler_events_are_about_the_target_alone() {
    let scratch = built(&[]);
    scratch.ok("pcollect --sched -o out sleep 0.2");
    let stream = Stream::read(&scratch, "out");
    let target = stream.records.iter().find_map(|record| match record {
        Record::Comm(comm) if comm.exec => Some(comm.tid),
        _ => None,
    });
    let names_target = |sample: &perfpipe_formats::raw::Sample, field: &str| {
        let field = stream.header.events[sample.event as usize].field(field);
        field.and_then(|field| field.read(&sample.fields)?.as_integer()) == target.map(i128::from)
    };
    let by_others = || stream.samples().filter(|sample| Some(sample.tid) != target);
    assert!(by_others().any(|sample| names_target(sample, "pid")));
    assert!(
        by_others().all(|sample| names_target(sample, "pid") || names_target(sample, "next_pid"))
    );
    assert!(stream.count(|record| matches!(record, Record::Switch(_))) >= 2);
}

#[test]
fn a_child_that_fell_asleep_during_the_delay_has_its_wait() {
    let script =
        "pcollect --off-cpu --delay 500ms --duration 0.2 sh -c 'sleep 1.5; :' | psym | pfold";
    let folded = built(&[]).folded(script);
    assert!(folded.weight(r"^sleep;.*\[blocked\]") >= 190, "{folded:?}");
}
