//! The program serves every target and several events.

use crate::support::alone;
use crate::{DEEP, assert_whole, profile, with_stacks};

/// Starts a workload as `$PID`, and ends it with the script.
const BACKGROUND: &str = "nice -n -10 ./stacks 20000 large deep spin & PID=$!
    trap 'kill $PID' EXIT";

fn whole(leaf: &str) -> String {
    format!(r";_start;.*;main;large;{DEEP}{leaf}\b")
}

#[test]
fn a_running_process() {
    let scratch = with_stacks("$CC");
    for target in ["-p $PID", "-t $PID", "-a", "-C $(cat /sys/devices/system/cpu/online)"] {
        let record = format!("pcollect {target} -F 499 --duration 0.5");
        let folded = scratch.folded(&alone(&format!(
            "{BACKGROUND}; {record} | psym -q --no-inline | pfold -p $PID"
        )));
        assert_whole(&folded, "spin", &whole("spin"));
    }
}

#[test]
fn a_pid_namespace_from_inside_and_from_outside() {
    let scratch = with_stacks("$CC");
    let (unshare, workload) = ("unshare --pid --fork --mount-proc", "./stacks 60 large deep spin");
    assert_whole(&profile(&scratch, &format!("-- {unshare} {workload}")), "spin", &whole("spin"));
    let inside = scratch.folded(&format!("{unshare} pcollect -- {workload} | psym | pfold"));
    assert_whole(&inside, "spin", &whole("spin"));
}

#[test]
fn time_off_the_cpu() {
    let folded = profile(&with_stacks("$CC"), "--off-cpu -- ./stacks 200 large deep nap");
    assert_whole(&folded, "nap", &whole("nap"));
    assert!(folded.weight(r";nap;.*\[blocked\]$") >= 150);
}

#[test]
fn several_events() {
    let scratch = with_stacks("$CC");
    let events = "-e cpu-clock -e task-clock -e page-faults/period=1/";
    scratch.ok(&format!("pcollect {events} -- ./stacks 60 large deep spin | psym > named"));
    for event in ["cpu-clock", "task-clock"] {
        assert_whole(&scratch.folded(&format!("pfold -e {event} named")), "spin", &whole("spin"));
    }
    let faults = scratch.folded("pfold -e page-faults/period=1/ named");
    assert_whole(&faults, "deep", ";_start;.*;main;large;deep");
}

#[test]
fn every_hit_of_a_uprobe_in_a_child() {
    let scratch = with_stacks("$CC");
    scratch.ok("mkdir lib && cp \"$(gcc -print-file-name=libc.so.6)\" lib");
    let command =
        "env LD_LIBRARY_PATH=lib sh -c './stacks 1 nap; ./stacks 200 child large deep nap'";
    let folded = profile(&scratch, &format!("-e uprobe:lib/libc.so.6:nanosleep -- {command}"));
    assert_eq!(folded.weight(&format!(";_start;.*;main;child;large;{DEEP}nap;")), 20);
}
