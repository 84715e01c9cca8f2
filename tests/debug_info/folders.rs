//! psym's flags for debug files on this machine.

use crate::{INLINED, UNNAMED, recorded};

#[test]
fn debug_dir_names_a_stripped_program() {
    let scratch = recorded();
    scratch.folded("psym run.raw | pfold").assert_share(UNNAMED, 0.8);
    scratch.folded("psym --debug-dir kept run.raw | pfold").assert_share(INLINED, 0.8);
    let plain = scratch.folded("psym --debug-dir kept --no-inline run.raw | pfold");
    plain.assert_share(";main;host$", 0.8);

    let lines = scratch.folded("psym --debug-dir kept run.raw | pfold --lines");
    lines.assert_share(r"host[^;]*inline\.c:5[^;]*;wrapper[^;]*inline\.c:4[^;]*;inner", 0.8);

    scratch.ok("rm w");
    scratch.folded("psym --debug-dir kept run.raw | pfold").assert_share(INLINED, 0.8);
}

#[test]
fn sysroot_supplies_the_program_and_its_debug_file() {
    let scratch = recorded();
    scratch.ok("mkdir -p root$PWD root/usr/lib/debug$PWD
                mv w root$PWD; mv kept/w.debug root/usr/lib/debug$PWD");
    let folded = scratch.folded("psym --sysroot root run.raw | pfold");
    folded.assert_share(INLINED, 0.8);
}

#[test]
fn a_stale_debug_file_is_reported_and_not_used() {
    let scratch = recorded();
    let outcome = scratch.run("$CC chain.c -o w.debug && psym -q run.raw | pfold");
    assert!(outcome.stderr.contains("w.debug: it is from another build"), "{}", outcome.stderr);
    crate::support::Folded::parse(&outcome.stdout).assert_share(UNNAMED, 0.8);
}

#[test]
fn a_self_contained_recording_needs_no_debug_files() {
    let scratch = crate::support::Scratch::new();
    scratch.ok("set -e; mkdir build; cd build; $CC -gsplit-dwarf ../inline.c -o w
                objcopy --only-keep-debug w w.debug; strip w; objcopy --add-gnu-debuglink=w.debug w
                pcollect -q --self-contained -o ../run.raw -- env -i ./w; cd ..; rm -r build");
    scratch.folded("psym run.raw | pfold").assert_share(INLINED, 0.8);
}
