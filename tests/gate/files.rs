//! `pdiff` on files: its statuses, its formats and its refusals.

use serde_json::Value;

use crate::recording::Recording;
use crate::support::Scratch;

const DIFF: &str = "pdiff --base base-* --new new-*";

/// Five runs of `side`, in which `large` and `small` have about this many samples at 1,000 Hz.
fn write_side(scratch: &Scratch, side: &str, large: u64, small: u64) {
    for run in 0..5 {
        let recording = Recording::new(1000).busy("app;main;large", large + 3 * run);
        let recording = recording.busy("app;main;small", small + run).faults("app;main;small", 50);
        scratch.write(&format!("{side}-{run}"), recording.bytes());
    }
}

fn slower_small() -> Scratch {
    let scratch = Scratch::new();
    write_side(&scratch, "base", 3594, 398);
    write_side(&scratch, "new", 3594, 478);
    scratch
}

pub(crate) fn named<'a>(report: &'a Value, verdict: &str) -> Vec<&'a str> {
    let rows = report["rows"].as_array().unwrap().iter().filter(|row| row["verdict"] == verdict);
    rows.map(|row| row["function"].as_str().unwrap()).collect()
}

#[test]
fn a_regression_fails_only_a_check_that_was_asked_for() {
    let scratch = slower_small();
    for (flags, status) in [
        ("", 0),
        ("--fail-above 5%", 1),
        ("--fail-above 25%", 0),
        ("--fail-above 5% --floor 15%", 0),
        ("--fail-above 5% --budget small=30%", 0),
        ("--fail-above 5% -e page-faults", 0),
        ("--budget large=1%", 0),
        ("--budget small=450ms", 1),
        ("--budget small=0.5s", 0),
    ] {
        assert_eq!(scratch.run(&format!("{DIFF} {flags}")).status, status, "{flags}");
    }
}

#[test]
fn json_has_both_measures_with_their_intervals() {
    let report = slower_small().json(&format!("{DIFF} --format json"));
    assert_eq!(
        (named(&report, "regressed"), named(&report, "unchanged")),
        (vec!["small"], vec!["large"])
    );
    let small = &report["rows"][0];
    assert_eq!((&small["base_ns"], &small["new_ns"]), (&400_000_000.into(), &480_000_000.into()));
    let figures = |keys: [&str; 3]| keys.map(|key| small[key].as_f64().unwrap());
    let [low, change, high] =
        figures(["change_low_percent", "change_percent", "change_high_percent"]);
    assert!(5.0 < low && low < change && change == 20.0 && change < high, "{small}");
    let [low, points, high] =
        figures(["share_change_low_points", "share_change_points", "share_change_high_points"]);
    assert!(0.0 < low && low < points && (points - 1.765).abs() < 0.01 && points < high, "{small}");
    assert_eq!(report["program"]["change_percent"], 2.0);
    assert_eq!(
        (&report["verdict"], &report["program"]["verdict"]),
        (&"regressed".into(), &"unchanged".into())
    );
}

#[test]
fn every_format_names_the_culprit() {
    let scratch = slower_small();
    let table = |format| scratch.ok(&format!("{DIFF} --format {format}"));
    assert!(table("text").starts_with("Regressed: small +20.0%."));
    assert!(table("csv").contains("\nsmall,regressed,both,400000000,480000000,20.0,"));
    let is_culprit =
        |line: &str| line.starts_with("| regressed |") && line.ends_with("| `small` |");
    assert!(table("markdown").lines().any(is_culprit));
}

#[test]
fn everything_twice_as_slow_fails_though_no_share_moves() {
    let scratch = Scratch::new();
    write_side(&scratch, "base", 900, 100);
    write_side(&scratch, "new", 1800, 200);
    let outcome = scratch.run(&format!("{DIFF} --fail-above 5%"));
    assert_eq!(outcome.status, 1);
    assert!(outcome.stdout.starts_with("Regressed: the whole program +9"), "{}", outcome.stdout);
}

#[test]
fn scattered_runs_are_inconclusive_and_say_how_many_would_do() {
    let scratch = Scratch::new();
    for (name, samples) in [("base-1", 900), ("base-2", 1100), ("new-1", 1000), ("new-2", 1300)] {
        scratch.write(name, format!("main;work {samples}\n"));
    }
    let outcome = scratch.run(&format!("{DIFF} --fail-above 5% --format json"));
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let runs = report["runs_needed"].as_u64().unwrap();
    assert_eq!((outcome.status, named(&report, "inconclusive")), (3, vec!["work"]));
    assert!(runs > 5 && outcome.stderr.contains(&format!("About {runs} runs")), "{outcome:?}");
}

#[test]
fn rates_and_losses_do_not_change_the_time() {
    let scratch = Scratch::new();
    scratch.write("base-1", Recording::new(1000).busy("app;work", 1000).bytes());
    scratch.write("new-1", Recording::new(4000).busy("app;work", 3000).lose(1000).bytes());
    let report = scratch.json(&format!("{DIFF} --fail-above 5% --max-lost 30% --format json"));
    assert_eq!(report["rows"][0]["change_percent"], 0.0);
    assert!(scratch.ok(DIFF).contains("the interval covers sampling error only"));
}

#[test]
fn runs_that_cannot_be_trusted_never_pass_and_can_still_fail() {
    for (marker, flag) in [
        ("[lost]", "--max-lost"),
        ("[unsampled]", "--max-unsampled"),
        ("[kernel, not sampled]", "--max-unsampled"),
    ] {
        let scratch = Scratch::new();
        for (name, weight) in [("base", 60_000), ("slow", 600_000)] {
            scratch.write(name, format!("app;work 40000\napp;{marker} {weight}\n"));
        }
        let gate = "pdiff --fail-above 5% --base base base base --new";
        let outcome = scratch.run(&format!("{gate} base base base"));
        assert!(outcome.status == 3 && outcome.stdout.contains(flag), "{outcome:?}");
        scratch.ok(&format!("{gate} base base base {flag} 61%"));
        assert_eq!(scratch.run(&format!("{gate} slow slow slow")).status, 1, "{marker}");
    }
}

#[test]
fn elapsed_time_can_fail_the_gate_but_not_leave_it_open() {
    let gate = |new_ms: [u64; 4], flags: &str| {
        let scratch = Scratch::new();
        for (side, lengths_ms) in [("base", [5000, 5010, 5020, 5030]), ("new", new_ms)] {
            for (run, ms) in lengths_ms.into_iter().enumerate() {
                let recording = Recording::new(1000).busy("app;work", 4000);
                scratch.write(&format!("{side}-{run}"), recording.of_command(ms));
            }
        }
        let outcome = scratch.run(&format!("{DIFF} --fail-above 5% --format json {flags}"));
        let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
        (outcome.status, report["elapsed"]["verdict"].as_str().unwrap_or("absent").to_owned())
    };
    let slower = [6000, 6010, 6020, 6030];
    assert_eq!(gate(slower, ""), (1, "regressed".into()));
    assert_eq!(gate([4000, 9000, 5000, 7000], ""), (0, "inconclusive".into()));
    assert_eq!(gate(slower, "--budget '[elapsed time]=30%'"), (0, "unchanged".into()));
    assert_eq!(gate(slower, "--budget '[elapsed time]=5.5s'"), (1, "regressed".into()));
    assert_eq!(gate(slower, "--comm app"), (0, "absent".into()));
}

#[test]
fn the_order_of_recording_is_read_from_the_files() {
    let scratch = Scratch::new();
    for second in 1..=4 {
        scratch.write(
            &second.to_string(),
            Recording::begun_at(second, 1000).busy("app;f", 99).bytes(),
        );
    }
    assert_eq!(scratch.json("pdiff --base 4 1 --new 2 3 --format json")["paired"], true);
    assert!(scratch.ok("pdiff --base 1 2 --new 3 4").contains("One side was recorded before"));
}

#[test]
fn new_and_vanished_functions_are_listed_and_drawn() {
    let scratch = Scratch::new();
    scratch.write("base-1", "app;main;kept 5000\napp;main;a;gone 900\napp;main;b 100\n");
    scratch
        .write("new-1", "app;main;kept 5000\napp;main;a 1\napp;main;b;come 900\napp;main;b 100\n");
    let report = scratch.json(&format!("{DIFF} --format json --flamegraph diff.svg"));
    let rows = report["rows"].as_array().unwrap();
    let presence = |name| &rows.iter().find(|row| row["function"] == name).unwrap()["presence"];
    assert_eq!([presence("come"), presence("gone"), presence("kept")], ["new", "vanished", "both"]);
    let picture = String::from_utf8(scratch.read("diff.svg")).unwrap();
    assert!(["<title>gone ", "<title>come "].iter().all(|title| picture.contains(title)));
}

#[test]
fn trouble_gives_status_2_and_its_cause() {
    let scratch = slower_small();
    scratch.ok("echo 'a 1' > folded; echo 'a 0' > idle; echo words > prose; : > empty; head -c -99 new-0 > cut");
    for (arguments, cause) in [
        ("--base base-0", "--new <FILE>"),
        ("--base base-0 --new missing", "cannot read missing"),
        ("--base base-0 --new folded", "only named streams or only folded files"),
        ("--base base-0 --new empty", "empty: the input is empty"),
        ("--base folded --new idle", "idle: the run has no samples"),
        ("--base folded --new prose", "prose: line 1"),
        ("--base folded --new folded --comm app", "filters need"),
        ("--base base-0 --new new-0 --function smal", "small"),
        ("--base base-0 --new new-0 --budget smal=1%", "nearest: small"),
        ("--base base-0 --new new-0 --budget small=1", "FUNCTION=PERCENT"),
        ("--base base-* --new new-* cut --fail-above 5%", "cut off (cut: "),
    ] {
        let outcome = scratch.run(&format!("pdiff {arguments}"));
        assert!(outcome.status == 2 && outcome.stderr.contains(cause), "{arguments}: {outcome:?}");
    }
}

#[test]
fn extreme_weights_still_give_a_verdict() {
    let scratch = Scratch::new();
    scratch.write("huge", "a;b 18446744073709551615\na;c 1\n");
    scratch.write("tiny", "a;b 0.000000001\nd 0.000000002\n");
    for sides in ["tiny tiny --new huge", "tiny --new tiny huge"] {
        let script = format!("pdiff --base {sides} --floor 0 --format json --flamegraph diff.svg");
        assert!(scratch.json(&script)["verdict"].is_string());
    }
}

#[test]
fn a_budget_does_not_pass_for_want_of_a_check() {
    let scratch = Scratch::new();
    scratch.write("base", "main 100\nmain;parse 100\n");
    scratch.write("new", "main 400\n");
    let outcome = scratch.run("pdiff --base base --new new --budget parse=2%");
    assert!(outcome.status == 2 && outcome.stderr.contains("counted in main"), "{outcome:?}");
    scratch.write("base", "large 10000\ntiny 10\n");
    scratch.write("new", "large 10000\ntiny 14\n");
    assert_eq!(scratch.run("pdiff --base base --new new --budget tiny=2%").status, 3);
}

#[test]
fn runs_are_not_mixed_and_a_gate_is_not_ignored() {
    let scratch = Scratch::new();
    for (script, words) in [
        ("mkdir runs; touch runs/base-1.named; pdiff run --keep runs true true", "earlier runs"),
        ("$PROJECT/scripts/ci-profile --budget main=1ms -- true", "need two commands"),
    ] {
        let outcome = scratch.run(script);
        assert!(outcome.status == 2 && outcome.stderr.contains(words), "{outcome:?}");
    }
}
