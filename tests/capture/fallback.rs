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
