//! Perf maps and jitdumps: found in the process's own namespaces, and believed only if they are its.

use crate::LATE_PSYM;
use crate::containers::in_container;
use crate::support::{Outcome, Scratch};

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("$CC -static generated.c -o w");
    scratch
}

#[test]
fn names_outlive_the_container_whenever_they_are_written() {
    let scratch = scratch();
    for when in ["before", "after", "jitdump"] {
        let container = in_container("w", &format!("/w {when}"));
        let script = format!("pcollect -- {container} | {LATE_PSYM} | pfold --comm w");
        scratch.folded(&script).assert_share(";compiled_loop", 0.9);
    }
}

/// Profiles a process that writes no map, after `plant` has put one that names everything in `$MAP`.
fn with_planted_map(plant: &str) -> Outcome {
    let scratch = scratch();
    scratch.write("names", "1000 7fffffffffff0000 planted\n");
    let outcome = scratch.run(&format!(
        "pcollect -- unshare --mount sh -c 'exec 3< names 4< w; mount -t tmpfs none /tmp
         MAP=/tmp/perf-$$.map; cat <&3 > /tmp/names; {plant}; exec /proc/self/fd/4' | psym | pfold"
    ));
    assert_eq!(outcome.status, 0, "{outcome:?}");
    outcome
}

#[test]
fn a_map_of_roots_is_believed() {
    assert!(with_planted_map("mv /tmp/names $MAP").stdout.contains(";planted"));
}

#[test]
fn a_map_that_is_stale_or_someone_elses_is_not() {
    for (plant, warning) in [
        ("touch -d yesterday /tmp/names; mv /tmp/names $MAP", ""),
        ("chown 65534 /tmp/names; mv /tmp/names $MAP", "belongs to user 65534"),
        ("ln -s /tmp/names $MAP", "is a link"),
        ("ln /tmp/names $MAP", "is a link"),
        ("mkfifo $MAP", "not a regular file"),
    ] {
        let outcome = with_planted_map(plant);
        assert!(outcome.stdout.contains(";[jit]"), "{plant}: {outcome:?}");
        assert!(!outcome.stdout.contains("planted"), "{plant}: {outcome:?}");
        assert!(outcome.stderr.contains(warning), "{plant}: {outcome:?}");
    }
}
