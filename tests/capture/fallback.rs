//! Without BPF the kernel's copy is used, and what it cuts is marked.

use crate::support::Folded;
use crate::{assert_whole, profile, with_stacks};

const CUT: &str = r"^stacks;\[truncated\];(deep;)+spin\b";

#[test]
fn a_user_without_privileges_gets_one_line_of_notice() {
    let scratch = with_stacks("$CC");
    let outcome =
        scratch.run(&scratch.as_nobody("pcollect -- ./stacks 60 deep spin | psym -q | pfold -q"));
    assert_eq!(
        outcome.stderr.lines().filter(|line| line.contains("BPF")).count(),
        1,
        "{outcome:?}"
    );
    assert_whole(&Folded::parse(&outcome.stdout), "spin", CUT);
}

#[test]
fn dwarf_means_the_kernels_copy() {
    let scratch = with_stacks("$CC");
    let dwarf =
        |steps| profile(&scratch, &format!("--call-graph dwarf -- ./stacks 60 {steps} spin"));
    assert_whole(&dwarf("deep"), "spin", CUT);
    assert_whole(&dwarf("roomy"), "spin", r"^stacks;\[truncated\];roomy;spin\b");
    assert_whole(&dwarf("child"), "spin", r"^stacks;_start;.*;main;child;spin\b");
}

#[test]
fn a_kernel_that_bpf_can_freeze_gets_the_kernels_copy() {
    let scratch = with_stacks("$CC");
    let on = |release: &str, build: &str| {
        scratch.write("osrelease", release);
        scratch.write("version", build);
        scratch.run(
            "unshare -m sh -ec 'mount --bind osrelease /proc/sys/kernel/osrelease
                 mount --bind version /proc/sys/kernel/version
                 pcollect -- ./stacks 60 deep spin' | psym -q | pfold -q",
        )
    };
    for build in ["#1 SMP Debian 6.1.27-1 (2023-05-08)", "#1 SMP"] {
        let outcome = on("6.1.0-9-amd64", build);
        assert!(outcome.stderr.contains("can freeze this kernel"), "{outcome:?}");
        assert_whole(&Folded::parse(&outcome.stdout), "spin", CUT);
    }
    let outcome = on("6.1.0-10-amd64", "#1 SMP Debian 6.1.38-2 (2023-07-27)");
    assert_whole(&Folded::parse(&outcome.stdout), "spin", "^stacks;_start;");
}
