//! Generated code: its names, and the native frames around it.

use crate::support::{Folded, Scratch};
use crate::{OWN_TMP, assert_whole, profile};

const NODE: &str = "node --no-turbo-inlining --interpreted-frames-native-stack";
const JAVA: &str = "java -XX:-Inline -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";
const HOT_LOOP: &str = ";node::Start.*driver[^;]*;[^;]*hotLoop";

#[test]
fn node_with_a_perf_map() {
    assert_whole(
        &profile("true", &format!("{OWN_TMP} {NODE} --perf-basic-prof hot.js")),
        HOT_LOOP,
        0.7,
    );
}

#[test]
fn node_with_a_jitdump() {
    assert_whole(&profile("true", &format!("{NODE} --perf-prof hot.js")), HOT_LOOP, 0.6);
}

#[test]
fn short_javascript_functions_keep_their_callers() {
    let folded = profile("true", &format!("{OWN_TMP} {NODE} --perf-basic-prof calls.js 400"));
    let (all, right) = (folded.weight(r"\Wleaf "), folded.weight(r";middle [^;]*;leaf "));
    assert!(all > 20 && right * 100 >= all * 95, "{right} of {all}");
}

#[test]
fn java_in_perf_data_is_named_by_the_map_that_it_writes_at_exit() {
    let record =
        format!("perf record -q -e cpu-clock -g -o perf.data {JAVA} -XX:+PreserveFramePointer Hot");
    let script = format!("javac Hot.java && {OWN_TMP} sh -c '{record} && psym perf.data' | pfold");
    Scratch::new().folded(&script).assert_share(r";JavaMain;.*Hot\.hotLoop", 0.7);
}

#[test]
fn a_runtime_in_perf_data_is_told_its_flag() {
    let scratch = Scratch::new();
    scratch.ok("javac Hot.java");
    for (command, flag) in [
        ("node calls.js 150", "`--perf-basic-prof"),
        ("timeout 2 java Hot", "`-XX:+PreserveFramePointer -XX:+Unlock"),
    ] {
        let record = format!("perf record -q -e cpu-clock -g -o perf.data {command}");
        let said = scratch.run(&format!("{record}; psym perf.data > /dev/null")).stderr;
        assert!(said.contains(flag), "{said}");
    }
}

#[track_caller]
fn assert_both_names(folded: &Folded, most_wrong: f64) {
    assert_whole(folded, ";main;compile_and_run;first_jitted;first_work", 0.25);
    assert_whole(folded, ";main;compile_and_run;second_jitted;second_work", 0.25);
    let wrong = folded.share("first_jitted;second_work|second_jitted;first_work");
    assert!(wrong <= most_wrong, "{wrong} have the other's name");
}

#[test]
fn a_jitdump_names_an_address_by_what_was_there_at_the_time() {
    assert_both_names(&profile("$CC jitter.c -o w", "./w dump"), 0.0);
}

#[test]
fn a_jitdump_that_is_flushed_late_still_does() {
    assert_both_names(&profile("$CC jitter.c -o w", "./w buffered"), 0.05);
}

#[test]
fn a_perf_map_in_other_namespaces_names_the_code() {
    let run = format!("unshare --pid --fork {OWN_TMP} ./w map");
    let folded = profile("$CC jitter.c -o w", &run);
    assert_whole(&folded, ";main;compile_and_run;(first|second)_jitted;(first|second)_work", 0.9);
    // A perf map has no times, so a name can come a moment early.
    assert_whole(&folded, ";second_jitted;second_work", 0.25);
    assert_whole(&folded, ";first_jitted;first_work", 0.1);
}
