//! Script frames with every kind of event.

use crate::support::Scratch;
use crate::{JOBS, PYTHON, profile};

const ASK: &str = r";_start;.*;<module> \(shapes\.py\);ask \(shapes\.py\);";

#[test]
fn time_off_the_cpu() {
    let folded = profile(&Scratch::new(), &format!("--off-cpu -- {PYTHON} shapes.py 0.3 nap"), "");
    assert!(folded.weight(r";nap \(shapes\.py\);.*nanosleep.*\[blocked\]$") >= 250, "{folded:#?}");
}

#[test]
fn a_thread_that_is_asleep_when_the_recording_starts() {
    let folded = Scratch::new().folded(&format!(
        "{JOBS}\n{PYTHON} shapes.py 600 nap > said &
         await '[ -s said ] && grep -q nanosleep /proc/$!/wchan'
         pcollect --off-cpu -p $! --duration 0.2 | psym | pfold"
    ));
    folded.assert_share(r";<module> \(shapes\.py\);nap \(shapes\.py\);.*\[blocked\]$", 0.95);
}

#[test]
fn page_faults() {
    let arguments = format!("-e page-faults -c 1 -- {PYTHON} shapes.py 0 faults");
    let touched = profile(&Scratch::new(), &arguments, "").weight(r"\.touch \(shapes\.py\)");
    assert!((500..520).contains(&touched), "{touched}");
}

#[test]
fn probes_and_tracepoints() {
    let scratch = Scratch::new();
    scratch.ok("mkdir lib && cp \"$(gcc -print-file-name=libc.so.6)\" lib");
    // The first shape gives the program time to reach the tracepoint on a busy machine.
    let command = format!("env LD_LIBRARY_PATH=lib {PYTHON} shapes.py 0.1 method ask");
    for (event, least) in [
        ("uprobe:lib/libc.so.6:getppid", 50),
        ("uprobe:lib/libc.so.6:getppid -c 5", 45),
        ("syscalls:sys_enter_getppid -g", 50),
    ] {
        let folded = profile(&scratch, &format!("-e {event} -- {command}"), "");
        let hits = folded.weight(ASK) * if event.ends_with("-c 5") { 5 } else { 1 };
        assert!(hits >= least && folded.weight(ASK) == folded.total(), "{event}: {folded:#?}");
    }
}
