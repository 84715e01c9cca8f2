//! Works out the frame of x86 code that has no table, such as hand-written assembly, by following
//! its instructions: from the function's start to the address, or from the address to a return.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
};

use super::machine::{Machine, Sum, Value};
use super::paths::{self, Step};
use super::registers::Abi;
use super::rule::{Cfa, Recover, Table};

pub(super) enum Verdict {
    Frame(Table),
    Outermost,
}

pub(super) struct Code<'a> {
    /// The instruction at an address, which is invalid where the bytes are not at hand.
    pub(super) fetch: &'a dyn Fn(u64) -> Instruction,
    pub(super) abi: &'static Abi,
}

impl Code<'_> {
    /// The frame at `pc` of the function at `start`, whose callers push `pushed` extra words.
    pub(super) fn since_start(&self, start: u64, pushed: i32, pc: u64) -> Option<Verdict> {
        let mut machine = Machine::new(self.abi);
        (0..pushed).for_each(|_| machine.push(Value::Unknown));
        let machine = self.explore(start, machine, |at, it| (at.ip() == pc).then(|| it.clone()))?;
        if machine.is_outermost {
            return Some(Verdict::Outermost);
        }
        let Abi { sp, fp, word, .. } = *self.abi;
        let word = i32::from(word);
        let entry_slot = Sum(sp, 0);
        if machine.load(Value::Is(entry_slot)) != Value::At(entry_slot) {
            return None;
        }
        // The frame pointer comes first: it holds still while a loop moves the stack pointer.
        let bases = [fp, sp].into_iter().chain(self.abi.preserved.iter().copied());
        let cfa = bases.into_iter().find_map(|base| match machine.register(base) {
            Value::Is(Sum(from, offset)) if from == sp && offset <= 0 => {
                Some(Cfa::RegisterPlus(base, word.checked_sub(offset)?))
            }
            _ => None,
        })?;
        let saved = self.abi.preserved.iter().filter_map(|&register| {
            let own = Value::Is(Sum(register, 0));
            match machine.slot_of(own) {
                Some(Sum(base, offset)) if base == sp => {
                    Some((register, Recover::AtCfaPlus(offset.checked_sub(word)?)))
                }
                _ => (machine.register(register) != own).then_some((register, Recover::Lost)),
            }
        });
        Some(Verdict::Frame(Table::new(self.abi, cfa, Recover::AtCfaPlus(-word), saved.collect())))
    }

    /// The frame at `pc`, as the nearest way out of its function takes it down.
    pub(super) fn to_return(&self, pc: u64) -> Option<Table> {
        let at_return = Table::frameless(self.abi, 0);
        self.explore(pc, Machine::new(self.abi), |at, machine| {
            let is_tail_call =
                at.flow_control() == FlowControl::IndirectBranch && at.is_ip_rel_memory_operand();
            let is_exit = at.flow_control() == FlowControl::Return || is_tail_call;
            is_exit.then(|| machine.rewind(&at_return))?.filter(|table| {
                matches!(table.cfa, Cfa::RegisterPlus(_, 1..))
                    && matches!(table.return_address, Recover::AtCfaPlus(_))
            })
        })
    }

    /// Whether code at `pc` is on the last stretch of `__builtin_eh_return`, which leaves by setting
    /// the stack pointer to that of the frame where an exception lands. libgcc's last two calls before
    /// that fill the saved registers with those of that frame, and call a debugger's hook.
    pub(super) fn is_landing(&self, pc: u64) -> bool {
        let calls = self.explore(pc, Machine::new(self.abi), |at, machine| {
            let leaves =
                matches!(at.flow_control(), FlowControl::Return | FlowControl::IndirectBranch);
            let Abi { sp, fp, .. } = *self.abi;
            let is_own =
                matches!(machine.register(sp), Value::Is(Sum(base, _)) if base == sp || base == fp);
            (leaves && !is_own).then_some(machine.calls)
        });
        calls.is_some_and(|calls| calls <= 1)
    }

    /// The first result that `goal` gives just before an instruction on any path from `start`.
    pub(super) fn explore<T>(
        &self,
        start: u64,
        machine: Machine,
        mut goal: impl FnMut(&Instruction, &Machine) -> Option<T>,
    ) -> Option<T> {
        let mut info = InstructionInfoFactory::new();
        paths::explore(start, machine, |address, machine| {
            let instruction = (self.fetch)(address);
            if let Some(result) = goal(&instruction, machine) {
                return Step::Found(result);
            }
            machine.run(&instruction, &mut info);
            let (target, next) = (instruction.near_branch_target(), instruction.next_ip());
            match instruction.flow_control() {
                _ if instruction.mnemonic() == Mnemonic::Call => Step::Call(next),
                FlowControl::ConditionalBranch => Step::Branch { target, next },
                FlowControl::UnconditionalBranch => Step::To(target),
                FlowControl::Next if ends_function(&instruction, start) => Step::End,
                FlowControl::Next | FlowControl::Call => Step::To(next),
                FlowControl::Interrupt if instruction.mnemonic() == Mnemonic::Int => Step::To(next),
                _ => Step::End,
            }
        })
    }
}

/// The instruction that `bytes`, which are at `address`, start with.
pub(super) fn decode(abi: &Abi, bytes: &[u8], address: u64) -> Instruction {
    Decoder::with_ip(8 * u32::from(abi.word), bytes, address, DecoderOptions::NONE).decode()
}

fn ends_function(instruction: &Instruction, start: u64) -> bool {
    let is_landing_pad = matches!(instruction.mnemonic(), Mnemonic::Endbr64 | Mnemonic::Endbr32);
    instruction.mnemonic() == Mnemonic::Hlt || is_landing_pad && instruction.ip() != start
}
