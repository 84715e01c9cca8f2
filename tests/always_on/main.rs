//! A profiler that is left running: parts, dates, cgroups, and the service that runs it.

mod cgroups;
mod parts;
mod service;
#[path = "../support/mod.rs"]
mod support;
mod timeline;

use support::Scratch;

/// Shell text that defines `await CONDITION`, which gives up after 20 seconds, and ends the script's
/// background jobs with it.
const PRELUDE: &str = r#"await() { for _ in $(seq 1000); do eval "$1" && return; sleep 0.02; done
    echo "never: $1" >&2; exit 99; }
    trap 'kill $(jobs -p) 2>/dev/null || :' EXIT"#;

/// A scratch folder with the program `shares`, and `raw`, a recording of it of over half a second.
fn recorded() -> Scratch {
    let scratch = built();
    scratch.ok("pcollect -o raw -- timeout 0.7 ./shares 100000; [ $? = 124 ]");
    scratch
}

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("$CC shares.c -o shares");
    scratch
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
