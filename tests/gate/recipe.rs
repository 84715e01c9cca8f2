//! `scripts/ci-profile` and the example jobs.

use std::fs;

use crate::support::Scratch;

const RECIPE: &str = "$PROJECT/scripts/ci-profile";
const MARKER: &str = "marker-5f1c9e07b3d2";

/// A file's bytes, followed by the contents of its batches if it is a stream.
fn unpacked(scratch: &Scratch, name: &str) -> Vec<u8> {
    const PREAMBLE_BYTES: usize = 12;
    const BATCH: u8 = 3;
    let bytes = scratch.read(name);
    let mut records =
        if bytes.starts_with(b"\x89perfpipe") { &bytes[PREAMBLE_BYTES..] } else { &[] };
    let mut batches = Vec::new();
    while let Some((&[kind, _, a, b, c, d], rest)) = records.split_first_chunk() {
        let (payload, rest) = rest.split_at(u32::from_le_bytes([a, b, c, d]) as usize);
        batches.extend(payload.iter().filter(|_| kind == BATCH));
        records = rest;
    }
    if batches.is_empty() {
        return bytes;
    }
    scratch.write("batches.zst", batches);
    scratch.ok("zstd -qdf batches.zst");
    [bytes, scratch.read("batches")].concat()
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

fn verdict(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.path("profile/verdict.txt")).unwrap()
}

#[test]
#[ignore = "needs perf events"]
fn a_marker_in_the_environment_is_in_no_artifact() {
    let scratch = Scratch::new();
    scratch.ok(&format!("$CC -o app secret.c && SECRET={MARKER} pcollect -o control.raw -- ./app"));
    assert!(holds(&unpacked(&scratch, "control.raw"), MARKER), "the search would miss the marker");

    let commands = r#"'./app "$SECRET"' './app "$SECRET"'"#;
    let script = format!("mkdir tmp; SECRET={MARKER} TMPDIR=tmp {RECIPE} --runs 2 {commands}");
    let outcome = scratch.run(&format!("{script} --fail-above 500% --floor 20% >log 2>&1"));
    assert_eq!(
        (outcome.status, verdict(&scratch).as_str()),
        (0, "pass\n"),
        "{}",
        scratch.ok("cat log")
    );
    let artifacts = scratch.ok("find profile tmp log -type f");
    assert_eq!(artifacts.lines().count(), 12, "{artifacts}");
    for name in artifacts.lines() {
        let bytes = unpacked(&scratch, name);
        assert!(!holds(&bytes, MARKER), "{name}");
        let names_functions = !name.ends_with("verdict.txt") && !name.ends_with("ledger.json");
        assert!(!names_functions || holds(&bytes, "use_secret"), "{name}");
    }
}

#[test]
#[ignore = "needs perf events"]
fn a_regression_fails_the_job_and_is_in_the_summary() {
    let scratch = Scratch::new();
    let outcome =
        scratch.run(&format!("$CC -o app shares.c && {RECIPE} --runs=5 './app 40' './app 40 40'"));
    assert_eq!((outcome.status, verdict(&scratch).as_str()), (1, "regression\n"), "{outcome:?}");
    scratch.ok("grep '^| regressed .* `small` |$' profile/summary.md");
}

#[test]
#[ignore = "needs perf events"]
fn a_poor_profile_or_a_failed_command_is_trouble_and_leaves_nothing_stale() {
    let scratch = Scratch::new();
    scratch.ok(&format!("$CC -o app shares.c && {RECIPE} --min-samples 10 -- ./app 50"));
    scratch.ok("grep -q large profile/summary.md && grep -q large profile/flamegraph.svg");

    let outcome = scratch.run(&format!("{RECIPE} --min-samples 100000 -- ./app 50"));
    assert_eq!((outcome.status, verdict(&scratch).as_str()), (2, "trouble\n"));
    scratch.ok("grep -q 'cannot be trusted' profile/summary.md");

    let outcome = scratch.run(&format!("{RECIPE} -- false"));
    assert_eq!((outcome.status, verdict(&scratch).as_str()), (2, "trouble\n"));
    assert!(!scratch.path("profile/report.html").exists());
}

mod matrix {
    use crate::support::Scratch;

    #[test]
    #[ignore = "needs actionlint"]
    fn the_github_job_passes_actionlint() {
        let outcome = Scratch::new().run("actionlint $PROJECT/docs/examples/github-actions.yml");
        assert_eq!(outcome.status, 0, "{outcome:?}");
    }
}
