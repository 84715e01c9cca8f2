//! Works out the frame of x86 code that has no table, such as hand-written assembly, by following
//! its instructions: from the function's start to the address, or from the address to a return.

use std::collections::VecDeque;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
};
use rustc_hash::FxHashSet;

use super::machine::{Machine, Sum, Value};
use super::registers::Abi;
use super::rule::{Cfa, Recover, Table};

const MAX_INSTRUCTIONS: usize = 8192;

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
            is_exit.then(|| self.rewind(machine, &at_return))?.filter(|table| {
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

    /// The frame where `machine` began, given that `later` describes it where the machine is now.
    pub(super) fn rewind(&self, machine: &Machine, later: &Table) -> Option<Table> {
        let Cfa::RegisterPlus(register, offset) = later.cfa else { return None };
        let cfa = machine.register(register).plus(offset.into());
        let Value::Is(Sum(base, size)) = cfa else { return None };
        let earlier = |recover: &Recover| {
            let value = match *recover {
                Recover::AtCfaPlus(at) => machine.load(cfa.plus(at.into())),
                Recover::Register(register) => machine.register(register),
                Recover::Lost
                | Recover::CfaPlus(_)
                | Recover::AtExpression(_)
                | Recover::Expression(_) => Value::Unknown,
            };
            match value {
                Value::Is(Sum(from, 0)) => Recover::Register(from),
                Value::At(Sum(from, at)) if from == base => {
                    at.checked_sub(size).map_or(Recover::Lost, Recover::AtCfaPlus)
                }
                Value::Is(_) | Value::At(_) | Value::Constant(_) | Value::Unknown => Recover::Lost,
            }
        };
        let return_address =
            Some(earlier(&later.return_address)).filter(|it| *it != Recover::Lost)?;
        let saved = self.abi.preserved.iter().filter_map(|&register| {
            let unchanged = Recover::Register(register);
            let recover = earlier(later.of(register).unwrap_or(&unchanged));
            (recover != unchanged).then_some((register, recover))
        });
        Some(Table::new(self.abi, Cfa::RegisterPlus(base, size), return_address, saved.collect()))
    }

    /// The first result that `goal` gives just before an instruction on any path from `start`.
    pub(super) fn explore<T>(
        &self,
        start: u64,
        machine: Machine,
        mut goal: impl FnMut(&Instruction, &Machine) -> Option<T>,
    ) -> Option<T> {
        let mut info = InstructionInfoFactory::new();
        let mut seen = FxHashSet::default();
        let mut paths = VecDeque::from([(start, machine)]);
        while let Some((address, mut machine)) = paths.pop_front() {
            let after = |last: &Instruction| Some((self.fetch)(last.next_ip()));
            for instruction in std::iter::successors(Some((self.fetch)(address)), after) {
                if let Some(result) = goal(&instruction, &machine) {
                    return Some(result);
                }
                if seen.len() > MAX_INSTRUCTIONS {
                    return None;
                }
                if !seen.insert(instruction.ip()) {
                    break;
                }
                machine.run(&instruction, &mut info);
                let (target, next) = (instruction.near_branch_target(), instruction.next_ip());
                match instruction.flow_control() {
                    // What follows a call may be another function, if the call never returns. So
                    // paths without calls are tried first.
                    _ if instruction.mnemonic() == Mnemonic::Call => {
                        paths.push_back((next, machine));
                        break;
                    }
                    FlowControl::ConditionalBranch => paths.push_front((target, machine.clone())),
                    FlowControl::UnconditionalBranch => {
                        paths.push_front((target, machine));
                        break;
                    }
                    FlowControl::Next if ends_function(&instruction, start) => break,
                    FlowControl::Next | FlowControl::Call => {}
                    FlowControl::Interrupt if instruction.mnemonic() == Mnemonic::Int => {}
                    _ => break,
                }
            }
        }
        None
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
