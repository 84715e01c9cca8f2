//! Turns the frame sizes in Go's own tables into rules.

use super::idioms;
use crate::address::LinkAddress;
use crate::binary::Binary;
use crate::unwind::registers::Abi;
use crate::unwind::rule::{Cfa, Recover, Rule, Table};

/// A signal handler makes it look as if the instruction that it stopped had called one of these.
const INJECTED: &[&str] =
    &["runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0", "runtime.debugCallV2"];

pub(super) fn rule(binary: &Binary, abi: &Abi, address: LinkAddress) -> Option<Rule> {
    let frame = binary.go_frame(address)?;
    let size = i32::try_from(frame.sp_delta).ok()?;
    if frame.is_top {
        return Some(Rule::Root);
    }
    if frame.writes_sp && address != frame.start {
        // One without a frame leaves no link to the goroutine, and is the base of the thread's
        // own stack, as it is in Go's tracebacks.
        return Some(if size == 0 { Rule::Root } else { Rule::SwitchesStack });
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
    Some(Rule::Table(table))
}
