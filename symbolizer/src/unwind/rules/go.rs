//! Turns the frame sizes in Go's own tables into rules.

use perfpipe_binary::{Binary, LinkAddress};
use perfpipe_formats::named::StackEnd;

use super::idioms;
use super::registers::Abi;
use super::rule::{Cfa, Recover, Rule, Table};

/// A signal handler makes it look as if the instruction that it stopped had called one of these.
const INJECTED: &[&str] =
    &["runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0", "runtime.debugCallV2"];
/// Before Go 1.21, compiled code reaches the write barrier through these, which keep no frame.
const BARRIER_STUBS: &[&str] = &[
    "runtime.gcWriteBarrierBX",
    "runtime.gcWriteBarrierCX",
    "runtime.gcWriteBarrierDX",
    "runtime.gcWriteBarrierSI",
    "runtime.gcWriteBarrierR8",
    "runtime.gcWriteBarrierR9",
];

/// After `runtime.newstack` has called one of these, the goroutine may be running on another thread.
pub(super) const YIELDS: &[&str] =
    &["runtime.gopreempt_m", "runtime.goschedImpl", "runtime.preemptPark", "runtime.schedule"];

pub(super) fn rule(binary: &Binary, abi: &Abi, address: LinkAddress) -> Option<Rule> {
    let frame = binary.go_frame(address)?;
    let size = i32::try_from(frame.sp_delta).ok()?;
    if frame.is_top {
        return Some(Rule::Root);
    }
    if frame.writes_sp && address != frame.start {
        return Some(if size == 0 {
            without_frame(binary, frame.start)
        } else {
            Rule::SwitchesStack
        });
    }
    let word = i32::from(abi.word);
    let mut table = if size == 0 || word == 4 {
        Table::frameless(abi, size)
    } else if abi.has_link_register() {
        // The link register is at the stack pointer, and the frame pointer just below it.
        let saved = vec![(abi.fp, Recover::AtCfaPlus(-size - word))];
        Table::new(abi, Cfa::RegisterPlus(abi.sp, size), Recover::AtCfaPlus(-size), saved)
    } else {
        let saved = [(abi.fp, Recover::AtCfaPlus(-2 * word))].into();
        Table { saved, keeps_frame_pointer: true, ..Table::frameless(abi, size) }
    };
    table.interrupts = idioms::is_named(binary, frame.start, INJECTED);
    table.has_callers_frame_pointer =
        size == 0 && idioms::is_named(binary, frame.start, BARRIER_STUBS);
    Some(Rule::Table(table))
}

/// Before Go 1.21, the functions that move to the thread's own stack keep no frame.
fn without_frame(binary: &Binary, start: LinkAddress) -> Rule {
    if idioms::is_named(binary, start, &["runtime.asmcgocall"]) {
        Rule::SwitchesStackUnlinked(StackEnd::CopyShort)
    } else if idioms::is_named(binary, start, &["runtime.systemstack"]) {
        Rule::SwitchesStackUnlinked(StackEnd::Root)
    } else if idioms::is_named(binary, start, &["runtime.morestack"]) {
        Rule::GrowsStack
    } else {
        // The goroutine is being parked, and the thread's own stack begins here.
        Rule::Root
    }
}
