//! `pcollect` against the real kernel: its commands, targets, signals, events and faults.

mod advice;
mod aiming;
mod arguments;
mod commands;
mod events;
mod faults;
mod one_command;
mod outputs;
mod signals;
mod stream;
#[path = "../support/mod.rs"]
mod support;
mod targets;

use support::Scratch;

/// Shell text that defines `await CONDITION`, which gives up after 20 seconds.
const AWAIT: &str = r#"await() { for _ in $(seq 1000); do eval "$1" && return; sleep 0.02; done
    echo "never: $1" >&2; exit 99; }"#;

/// A scratch folder in which each workload `NAME.c` has been built as `NAME`.
fn built(workloads: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in workloads {
        scratch.ok(&format!("$CC -pthread {name}.c -o {name}"));
    }
    scratch
}

/// `script`, with `await`, and with its background jobs ended when it exits.
fn with_jobs(script: &str) -> String {
    format!("{AWAIT}\ntrap 'kill $(jobs -p) 2>/dev/null' EXIT\n{script}")
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
