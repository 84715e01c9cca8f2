//! Every millisecond is in the picture, under the right thread: profiles are compared with the
//! kernel's own accounting, with and without privileges, for a command and for `-p`.

#[path = "../support/mod.rs"]
mod support;

mod cpu_time;
mod other_tasks;
mod wall_time;

use std::cell::Cell;

use serde_json::Value;
use support::{Folded, Scratch};

/// Who records, and how the target is named.
#[derive(Clone, Copy, Debug)]
struct Way {
    is_root: bool,
    attaches: bool,
}

/// Defines a module that runs the function of the same name in each [`Way`].
macro_rules! in_each_way {
    ($test:ident) => {
        mod $test {
            use crate::Way;

            #[test]
            fn root_with_a_command() {
                super::$test(Way { is_root: true, attaches: false });
            }

            #[test]
            fn root_attached() {
                super::$test(Way { is_root: true, attaches: true });
            }

            #[test]
            fn ordinary_user_with_a_command() {
                super::$test(Way { is_root: false, attaches: false });
            }

            #[test]
            fn ordinary_user_attached() {
                super::$test(Way { is_root: false, attaches: true });
            }
        }
    };
}
use in_each_way;

/// A scratch folder with `./account` and these other workloads.
fn built(workloads: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in workloads.iter().chain(&["account"]) {
        scratch.ok(&format!("$CC {name}.c -pthread -o {name}"));
    }
    scratch
}

/// When the stream is read.
#[derive(Clone, Copy)]
enum Reader {
    Prompt,
    /// Only once the workload is through, from a pipe that is full from the outset.
    Stalled,
}

/// Records the shell text `work` with `flags` into `./named`. The profile is in nanoseconds.
fn record(scratch: &Scratch, way: Way, flags: &str, work: &str, reader: Reader) -> Folded {
    scratch.write("work.sh", format!("set -e\n{work}\n: >through\n"));
    // The attached shell works only once it is watched, and outlives the recording.
    let (before, target) = match way.attaches {
        true => (
            "mkfifo go done leave; sh -c 'read x <go; . ./work.sh; echo >done; read x <leave' &
             trap 'echo >leave' EXIT;",
            "-p $! -- sh -c 'echo >go; read x <done'",
        ),
        false => ("", "-- sh work.sh"),
    };
    let script = match reader {
        Reader::Prompt => format!("{before} pcollect {flags} {target} | psym -o named"),
        Reader::Stalled => format!(
            "{before} (head -c 1M /dev/zero; pcollect {flags} {target}) \
             | (python3 -c 'import fcntl; fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 20)'
                until [ -e through ]; do sleep 0.05; done; tail -c +1048577) | psym -o named"
        ),
    };
    let before_ns = stolen_ns();
    scratch.ok(&if way.is_root { script } else { scratch.as_nobody(&script) });
    let (stolen_ns, folded) =
        (stolen_ns() - before_ns, scratch.folded("pfold --weight period named"));
    STOLEN_SHARE.set(stolen_ns / folded.total() as f64);
    folded
}

thread_local! {
    /// A clock also runs while a hypervisor has the CPU, which the kernel's accounts leave out. This
    /// is the most that such time can be of the test's profile.
    static STOLEN_SHARE: Cell<f64> = const { Cell::new(0.0) };
}

fn stolen_ns() -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    1e7 * stat.split_whitespace().nth(8).unwrap().parse::<f64>().unwrap()
}

fn json(scratch: &Scratch, file: &str) -> Value {
    serde_json::from_slice(&scratch.read(file)).unwrap()
}

/// The CPU time in a file that `./account` wrote.
fn cpu_ns(scratch: &Scratch, file: &str) -> f64 {
    let account = json(scratch, file);
    account["user"].as_f64().unwrap() + account["system"].as_f64().unwrap()
}

#[track_caller]
fn assert_near(what: &str, drawn: f64, truth: f64, tolerance: f64) {
    assert!(
        (drawn - truth).abs() <= tolerance + STOLEN_SHARE.get(),
        "{what}: {drawn:.3} is drawn for a true {truth:.3}"
    );
}

#[track_caller]
fn assert_total(folded: &Folded, cpu_ns: f64) {
    assert_near("the total, as a ratio", folded.total() as f64 / cpu_ns, 1.0, 0.12);
}
