//! What perf.data lacks comes from this machine, but only where it is known to fit.

use crate::support::Scratch;
use crate::{RECORD, WORKLOAD, scratch_with};

const READ_ZEROS: &str = "dd if=/dev/zero of=/dev/null bs=1M count=4000 status=none";

/// Shell text that runs psym as if after a reboot, which has moved the kernel.
const AFTER_A_REBOOT: &str = "sed 's/^ffff/fffe/' /proc/kallsyms > moved
    unshare --mount sh -c 'mount --bind moved /proc/kallsyms; psym perf.data'";

#[test]
fn the_kernel_is_named_in_a_file_and_in_a_pipe() {
    let scratch = Scratch::new();
    for rest in ["; psym perf.data", "| psym"] {
        let output = if rest.starts_with('|') { "-" } else { "perf.data" };
        let script = format!("{RECORD} -g -o {output} {READ_ZEROS} {rest} | pfold");
        scratch.folded(&script).assert_share(";vfs_read;read_zero", 0.7);
    }
}

#[test]
fn another_boot_gives_no_names_unless_perf_has_saved_them() {
    let scratch = Scratch::new();
    scratch.ok(&format!("perf record -q --no-bpf-event -g -o perf.data {READ_ZEROS}"));
    scratch.folded(&format!("{AFTER_A_REBOOT} | pfold")).assert_share(";vfs_read;read_zero", 0.7);
    let outcome = scratch.run(&format!("rm -r .debug; {AFTER_A_REBOOT} | pfold"));
    assert!(
        outcome.stdout.starts_with("dd;") && !outcome.stdout.contains("vfs_read"),
        "{outcome:?}"
    );
    assert!(outcome.stderr.contains("perf archive"), "{outcome:?}");
}

#[test]
fn stacks_go_through_the_vdso() {
    let scratch = Scratch::new();
    scratch.ok("sed -i s/20000000/4000000/ vdso.c; $CC vdso.c -o w");
    for output in ["-o perf.data", "-o - > perf.data"] {
        scratch.ok(&format!("{RECORD} -F 999 --call-graph dwarf {output} ./w"));
        let folded = scratch.folded("psym perf.data | pfold --module '[vdso]'");
        assert!(folded.total() > 10, "{folded:?}");
        folded.assert_share(";main;read_clock;", 0.9);
    }
}

#[test]
fn a_rebuilt_program_is_not_used() {
    let scratch = scratch_with("");
    scratch.ok(&format!("{RECORD} {WORKLOAD}; $CC -Dlarge=wrong shares.c -o w"));
    let outcome = scratch.run("psym perf.data | pfold");
    assert!(outcome.stdout.contains("w+0x") && !outcome.stdout.contains("wrong"), "{outcome:?}");
    assert!(outcome.stderr.contains("/w has changed"), "{outcome:?}");
}

#[test]
fn perf_maps_and_jitdumps_are_read_if_their_owner_is_trusted() {
    let scratch = Scratch::new();
    scratch.ok("$CC generated.c -o w");
    for (when, file) in [("after", "/tmp/perf-$(cat pid).map"), ("jitdump", "jit-*.dump")] {
        let folded = scratch.ok(&format!(
            "{RECORD} -F 999 -k mono sh -c 'echo $$ > pid; exec ./w {when}'
             psym perf.data | pfold > trusted; chown 65534 {file}
             psym perf.data 2> warning | pfold; rm {file}"
        ));
        scratch.folded("cat trusted").assert_share(";compiled_loop", 0.9);
        assert!(folded.contains("[jit]") && !folded.contains("compiled_loop"), "{folded}");
        scratch.ok("grep 'belongs to user 65534' warning");
    }
}

#[test]
fn a_file_without_a_build_id_is_not_believed_once_it_is_rewritten() {
    let scratch = scratch_with("-Wl,--build-id=none");
    scratch.ok(&format!("{RECORD} {WORKLOAD}"));
    scratch.folded("psym perf.data | pfold").assert_share(";large", 0.4);
    let outcome =
        scratch.run("sleep 0.05; $CC chain.c -o other; cp other w; psym perf.data | pfold");
    assert!(outcome.stderr.contains("has changed since it ran"), "{outcome:?}");
    assert!(outcome.stdout.contains(";w+0x") && !outcome.stdout.contains(";spin"), "{outcome:?}");
}

#[test]
fn rotated_parts_get_numbers_where_the_time_of_day_is_unknown() {
    let scratch = scratch_with("");
    scratch.ok(&format!("{RECORD} {WORKLOAD}; psym perf.data --rotate 50ms -o 'part-%t'"));
    let samples = |script| crate::ledger(&scratch, script).samples;
    assert_eq!(samples("cat part-0.0*"), samples("psym perf.data"));
}
