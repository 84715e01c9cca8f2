//! `pdiff run` on real programs.

use serde_json::Value;

use crate::files::named;
use crate::support::Scratch;

#[test]
#[ignore = "needs perf events"]
fn more_work_in_small_is_found_across_two_builds() {
    let scratch = Scratch::new();
    scratch.ok("$CC -o old shares.c && $CC -no-pie -o new shares.c");
    let gate = "--fail-above 25% --floor 5% --format json";
    let outcome =
        scratch.run(&format!("pdiff run --runs 6 --keep kept {gate} './old 100' './new 100 10'"));
    assert_eq!(outcome.status, 1, "{outcome:?}");
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!((named(&report, "regressed"), &report["paired"]), (vec!["small"], &true.into()));
    let again = scratch.run(&format!("pdiff --base kept/base-* --new kept/new-* {gate}"));
    assert_eq!(again.stdout, outcome.stdout);
}

#[test]
#[ignore = "needs perf events"]
fn the_commands_take_turns_and_their_output_stays_out_of_the_table() {
    let scratch = Scratch::new();
    scratch.ok("$CC -o app shares.c");
    let commands = "'./app 9; echo a | tee -a log' './app 9; echo b | tee -a log'";
    let script = format!("pdiff run --runs 2 --warmup 1 --format json {commands}");
    assert_eq!(scratch.json(&scratch.as_nobody(&script))["base_runs"], 2);
    assert_eq!(scratch.read("log"), b"a\nb\na\nb\na\nb\n");
}

#[test]
#[ignore = "needs perf events"]
fn a_command_that_fails_is_trouble() {
    let scratch = Scratch::new();
    scratch.ok("$CC -o app shares.c");
    for (command, cause) in [("./app 9; exit 1", "status 1,"), ("./missing", "status 127")] {
        let outcome = scratch.run(&format!("pdiff run './app 9' '{command}'"));
        assert_eq!((outcome.status, outcome.stdout.as_str()), (2, ""));
        assert!(
            outcome.stderr.contains("new run 1 of 10") && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
    }
}

/// The exit status and the JSON of `pdiff run ARGUMENTS`, as root and then as an ordinary user.
fn gate_as_both_users(scratch: &Scratch, arguments: &str) -> [(i32, Value); 2] {
    let script = format!("pdiff run --format json {arguments}");
    [script.clone(), scratch.as_nobody(&script)].map(|script| {
        let outcome = scratch.run(&script);
        (outcome.status, serde_json::from_str(&outcome.stdout).expect(&outcome.stderr))
    })
}

#[test]
#[ignore = "needs perf events"]
fn an_added_sleep_fails_the_gate() {
    let scratch = Scratch::new();
    scratch.ok("$CC -o app shares.c");
    let arguments = "--runs 5 --fail-above 25% './app 9' './app 9; sleep 0.5'";
    for (status, report) in gate_as_both_users(&scratch, arguments) {
        assert_eq!((status, &report["elapsed"]["verdict"]), (1, &"regressed".into()), "{report}");
    }
}

#[test]
#[ignore = "needs perf events"]
fn more_work_in_short_threads_fails_the_gate() {
    let scratch = Scratch::new();
    scratch.ok("$CC -pthread -o app short_threads.c");
    let arguments = "--runs 6 --warmup 0 --fail-above 25% './app 2' './app 40'";
    for (status, report) in gate_as_both_users(&scratch, arguments) {
        let regressed = named(&report, "regressed");
        let is_found = regressed.iter().any(|name| ["per_request", "[unsampled]"].contains(name));
        assert!(status == 1 && is_found, "{report}");
    }
}

#[test]
#[ignore = "needs perf events"]
fn one_more_wrapper_adds_no_wall_time() {
    let commands = r#"'sleep 0.3; true' 'sh -c "sleep 0.3; true"; true'"#;
    let arguments = format!("--runs 3 --off-cpu --fail-above 25% --floor 20% {commands}");
    for (status, report) in gate_as_both_users(&Scratch::new(), &arguments) {
        // Only the sleep counts. Each shell that waits for it would add as much again.
        let times = ["base_ns", "new_ns"].map(|key| report["program"][key].as_f64().unwrap());
        assert!(status != 1 && times.iter().all(|ns| (0.3e9..0.5e9).contains(ns)), "{report}");
    }
}
