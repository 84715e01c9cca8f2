//! Script frames for every kind of target.

use crate::support::{Scratch, alone};
use crate::{JOBS, PYTHON, assert_sides, profile, sampled};

/// Starts `sides.py` as `$!`, and waits until it has been running for a while.
pub(crate) fn running() -> String {
    format!("{JOBS}\n{PYTHON} sides.py 600 & await '(($(cut -d \" \" -f 14 /proc/$!/stat) > 10))'")
}

#[test]
fn a_process_that_runs_already() {
    // A recording of whole CPUs does not wait until it has examined the files of all processes.
    for target in ["-p $!", "-t $!", "-a --delay 300ms"] {
        let record = format!("pcollect {target} -F 1999 --duration 1 | psym | pfold -p $!");
        assert_sides(&Scratch::new().folded(&alone(&format!("{}\n{record}", running()))));
    }
}

#[test]
fn a_cgroup() {
    let script = format!(
        "mkdir cgroups; mount -t cgroup2 none cgroups; group=cgroups/perfpipe-test-$(basename $PWD)
         mkdir $group; {}; echo $! > $group/cgroup.procs
         pcollect -G $PWD/$group -F 1999 --delay 300ms --duration 1 | psym | pfold
         kill $!; wait $!; rmdir $group",
        running()
    );
    assert_sides(&Scratch::new().folded(&alone(&script)));
}

#[test]
fn a_container_with_its_own_copy_under_another_name() {
    let inside =
        format!("mount -t tmpfs none /mnt; cp {PYTHON} /mnt/app; exec /mnt/app sides.py 0.7");
    let command = format!("-F 1999 -- unshare --pid --fork --mount sh -c '{inside}'");
    assert_sides(&profile(&Scratch::new(), &command, "--comm app"));
}

#[test]
fn an_interpreter_that_becomes_another_program() {
    let scratch = Scratch::new();
    scratch.ok("$CC shares.c -o shares && $CC embedded.c -l:libpython3.11.so.1.0 -o host");
    let next = "./shares 100; exec ./host shapes.py 0.15 method";
    scratch.write("first.py", format!("import os\nos.execlp('sh', 'sh', '-c', '{next}')"));
    scratch.ok(&format!("pcollect -- {PYTHON} first.py | psym > named"));
    scratch.folded("pfold --comm host named").assert_share(r";Shape\.area \(shapes", 0.6);
    let native = sampled(scratch.folded("pfold --comm shares named"));
    assert!(native.total() > 20 && native.weight(r"\.py\)|\[script\]") == 0, "{native:#?}");
}

/// The outer namespace has a Python of this test's own, which the inner one's `-a` samples.
#[test]
fn tasks_outside_the_pid_namespace_are_left_alone() {
    let record = alone("pcollect -a -F 999 --duration 0.4 | psym -q | pfold");
    let folded = Scratch::new().folded(&format!("{}\n{record}", running()));
    assert!(folded.total() > 0 && folded.weight(r"\.py\)|\[script\]") == 0);
}
