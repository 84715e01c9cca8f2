//! Works out the frame of generated x86 code by following its instructions to a way out.
//!
//! Nothing says where such a function ends, and what follows a call that never returns may be data.
//! So a result says how far it can be trusted against the frame pointer.

use iced_x86::{FlowControl, Instruction, Mnemonic, Register};

use super::idioms;
use super::machine::{Machine, Value};
use super::rule::{Cfa, Table};
use super::trace::Code;
use crate::address::Arrival;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Confidence {
    /// The way out passes no call.
    Exact,
    /// It passes calls, and ends as a function does.
    Likely,
    /// It serves only if the frame pointer leads nowhere.
    Doubtful,
}

/// Where generated code jumps to, if the frame there may be known.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Address(u64),
    /// The handler of PHP's next opcode. Its JIT code runs in the frame of its interpreter.
    PhpHandler,
    /// Any other code of Ruby's YJIT, which all runs in [`idioms::yjit_frame`].
    YjitCode,
}

impl Code<'_> {
    /// The frame at `pc`. `table_at` gives the table of a target.
    pub(super) fn of_generated(
        &self,
        pc: u64,
        arrival: Arrival,
        mut table_at: impl FnMut(Target) -> Option<Table>,
    ) -> Option<(Table, Confidence)> {
        let mut first_return = None;
        let trusted = self.explore(pc, Machine::new(self.abi), |at, machine| {
            let is_exact = machine.calls == 0 && arrival == Arrival::Stopped;
            let (later, is_sure) = match target(at, machine) {
                Some(target) => (table_at(target)?, true),
                None => (self.at_edge(at, machine, is_exact)?, machine.has_just_popped_fp()),
            };
            let table = machine.rewind(&later).filter(Table::is_above_stack_pointer)?;
            if is_exact || is_sure {
                return Some((
                    table,
                    if is_exact { Confidence::Exact } else { Confidence::Likely },
                ));
            }
            first_return.get_or_insert(table);
            None
        });
        // A function that makes calls aligns the stack first. A stray `ret` in data does not undo that.
        let has_own_frame = |table: &Table| matches!(table.cfa, Cfa::RegisterPlus(_, 16..));
        let returned = first_return.map(|table| match has_own_frame(&table) {
            true => (table, Confidence::Likely),
            false => (table, Confidence::Doubtful),
        });
        let mut in_yjit = || self.to_unknown_code(pc, &table_at(Target::YjitCode)?);
        trusted.or(returned).or_else(|| Some((in_yjit()?, Confidence::Likely)))
    }

    /// The frame at `pc`, if `later` is that of all the code that cannot be followed.
    fn to_unknown_code(&self, pc: u64, later: &Table) -> Option<Table> {
        self.explore(pc, Machine::new(self.abi), |at, machine| {
            let is_unknown = at.is_invalid() || at.flow_control() == FlowControl::IndirectBranch;
            is_unknown.then(|| machine.rewind(later))?.filter(Table::is_above_stack_pointer)
        })
    }

    /// The frame before `at`, if that instruction leaves a function or links its frame.
    fn at_edge(&self, at: &Instruction, machine: &Machine, is_exact: bool) -> Option<Table> {
        let abi = self.abi;
        match (at.flow_control(), at.mnemonic()) {
            (FlowControl::Return, Mnemonic::Ret) => Some(Table::frameless(abi, 0)),
            (FlowControl::IndirectBranch, _)
                if at.is_ip_rel_memory_operand() || machine.has_just_popped_fp() =>
            {
                Some(Table::frameless(abi, 0))
            }
            _ => self.before_linking(at).filter(|_| is_exact),
        }
    }
}

/// Where `at` leaves for. An instruction that is not at hand may be in a file itself.
fn target(at: &Instruction, machine: &Machine) -> Option<Target> {
    if at.flow_control() != FlowControl::IndirectBranch {
        return at.is_invalid().then(|| Target::Address(at.ip()));
    }
    let is_dispatch = at.memory_base() == Register::R15 && at.len() == idioms::PHP_DISPATCH.len();
    match machine.operand(at, 0) {
        Value::Constant(address) => Some(Target::Address(address)),
        Value::Unknown | Value::Is(_) | Value::At(_) => is_dispatch.then_some(Target::PhpHandler),
    }
}

#[cfg(test)]
mod tests {
    use perfpipe_formats::Arch;

    use super::super::{Abi, Recover, for_generated};
    use super::*;

    #[test]
    fn the_return_address_is_found_at_each_step_of_dropping_arguments() {
        // pop %r10; lea (%rsp,%rcx,8), %rsp; push %r10; ret
        let code = b"\x41\x5a\x48\x8d\x24\xcc\x41\x52\xc3";
        let read = |address: u64, buffer: &mut [u8]| {
            let rest = code.get(address as usize..).unwrap_or_default();
            buffer[..rest.len()].copy_from_slice(rest);
            rest.len()
        };
        let abi = Abi::of(Arch::X86_64).unwrap();
        let (on_stack, in_r10) = (Recover::AtCfaPlus(-8), Recover::Register(10));
        for (pc, size, place) in
            [(0, 8, &on_stack), (2, 0, &in_r10), (6, 0, &in_r10), (8, 8, &on_stack)]
        {
            let (table, _) = for_generated(abi, (pc, Arrival::Stopped), read, |_| None).unwrap();
            assert_eq!(
                (&table.cfa, &table.return_address),
                (&Cfa::RegisterPlus(abi.sp, size), place)
            );
        }
    }
}
