//! `--pause`, as a user without privileges.

use crate::python::{SHAPES, assert_shapes};
use crate::support::Scratch;
use crate::targets::running;
use crate::{JOBS, PYTHON, assert_sides, sampled};

#[test]
fn every_shape_has_its_stack() {
    let scratch = Scratch::new();
    scratch
        .ok(&scratch.as_nobody(&format!("pcollect --pause -- {PYTHON} {SHAPES} | psym > named")));
    assert_shapes(&scratch, true);
}

#[test]
fn a_running_process_is_sampled_and_then_let_go() {
    let scratch = Scratch::new();
    let script = "pcollect --pause -p $! -F 1999 --duration 0.7 | psym | pfold
        grep -q 'TracerPid:.0$' /proc/$!/status && grep -q 'State:.R' /proc/$!/status";
    assert_sides(&sampled(scratch.folded(&scratch.as_nobody(&format!("{}\n{script}", running())))));
}

#[test]
fn samples_stand_for_the_time_that_was_spent() {
    let scratch = Scratch::new();
    let record = format!("pcollect --pause -F 500 -- {PYTHON} shapes.py 0.6 method | psym | pfold");
    let samples = scratch.folded(&scratch.as_nobody(&record)).weight(r";spin \(");
    assert!((220..=330).contains(&samples), "{samples} samples in 0.6 s at 500 Hz");
}

#[test]
fn page_faults_have_script_frames_too() {
    let scratch = Scratch::new();
    let record =
        format!("pcollect --pause -e page-faults -c 1 -- {PYTHON} shapes.py 0.1 method faults");
    let folded = scratch.folded(&scratch.as_nobody(&format!("{record} | psym | pfold")));
    let touched = folded.weight(r"\.touch \(shapes\.py\)");
    assert!((500..520).contains(&touched), "{touched}");
}

/// The kernel puts off a fault in the vDSO while a signal is pending.
#[test]
fn a_page_fault_that_needs_a_second_attempt_gets_it() {
    let scratch = Scratch::new();
    scratch.write(
        "vdso.py",
        "import ctypes, time
area = next(line for line in open('/proc/self/maps') if '[vdso]' in line).split()[0]
start, end = (ctypes.c_ulong(int(it, 16)) for it in area.split('-'))
def touch(): time.monotonic()
time.sleep(0.1)
for _ in range(200):
    assert ctypes.CDLL(None).madvise(start, end.value - start.value, 4) == 0
    touch()",
    );
    let record = format!("pcollect --pause -e page-faults -c 1 -- timeout 30 {PYTHON} vdso.py");
    let folded = scratch.folded(&scratch.as_nobody(&format!("{record} | psym | pfold")));
    assert!(folded.weight(r";touch \(vdso\.py\)") >= 100, "{folded:?}");
}

#[test]
fn signals_system_calls_and_the_exit_status_are_the_programs_own() {
    let scratch = Scratch::new();
    let outcome =
        scratch.run(&scratch.as_nobody(&format!("pcollect --pause -o raw -- {PYTHON} manners.py")));
    assert_eq!(outcome.status, 7, "{}", outcome.stderr);
    sampled(scratch.folded("psym raw | pfold")).assert_share(r";work \(manners\.py\)", 0.5);
}

#[test]
fn the_program_outlives_a_killed_recorder() {
    let scratch = Scratch::new();
    let script = "target=$!; for _ in $(seq 10); do
            pcollect --pause -F 9999 -p $target -o /dev/null &
            await '! grep -q \"TracerPid:.0$\" /proc/$target/status'; sleep 0.02; kill -KILL $!; wait $!
            await 'grep -q State:.R /proc/$target/status && grep -q \"TracerPid:.0$\" /proc/$target/status'
        done";
    scratch.ok(&scratch.as_nobody(&format!("{}\n{script}", running())));
}

#[test]
fn a_debugger_in_the_way_is_named() {
    let scratch = Scratch::new();
    let script = format!(
        "{JOBS}\nstrace -o /dev/null -e none {PYTHON} sides.py 600 & await 'pgrep -P $! -x python3 > pid'
         pcollect --pause -p $(<pid) --duration 0.3 -o /dev/null; kill $(<pid); echo $!"
    );
    let outcome = scratch.run(&scratch.as_nobody(&script));
    let expected = format!("process {} traces it already", outcome.stdout.trim());
    assert!(outcome.stderr.contains(&expected), "{outcome:?}");
}
