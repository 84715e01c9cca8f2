//! Works out the frame of x86 code that has no table, such as hand-written assembly, by following
//! its instructions: from the function's start to the address, or from the address to a return.

use std::collections::VecDeque;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
};
use perfpipe_binary::{Image, LinkAddress};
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
    pub(super) image: &'a Image,
    pub(super) abi: &'static Abi,
}

impl Code<'_> {
    /// The frame at `pc` of the function at `start`, whose callers push `pushed` extra words.
    pub(super) fn since_start(
        &self,
        start: LinkAddress,
        pushed: i32,
        pc: LinkAddress,
    ) -> Option<Verdict> {
        let mut machine = Machine::new(self.abi);
        (0..pushed).for_each(|_| machine.push(Value::Unknown));
        let machine = self.explore(start, machine, |at, _| at.ip() == pc.0)?;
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
        let bases = [fp, sp].into_iter().chain(machine.preserved().iter().copied());
        let cfa = bases.into_iter().find_map(|base| match machine.register(base) {
            Value::Is(Sum(from, offset)) if from == sp && offset <= 0 => {
                Some(Cfa::RegisterPlus(base, word.checked_sub(offset)?))
            }
            _ => None,
        })?;
        let saved = machine.preserved().iter().filter_map(|&register| {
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
    pub(super) fn to_return(&self, pc: LinkAddress) -> Option<Table> {
        let (sp, word) = (self.abi.sp, i32::from(self.abi.word));
        let machine = self.explore(pc, Machine::new(self.abi), |at, machine| {
            let is_tail_call =
                at.flow_control() == FlowControl::IndirectBranch && at.is_ip_rel_memory_operand();
            (at.flow_control() == FlowControl::Return || is_tail_call)
                && matches!(machine.load(machine.register(sp)), Value::At(_))
        })?;
        let Value::Is(Sum(base, offset)) = machine.register(sp) else { return None };
        let size = offset.checked_add(word).filter(|&size| size > 0)?;
        let saved = machine.preserved().iter().filter_map(|&register| {
            let recover = match machine.register(register) {
                Value::Is(Sum(from, 0)) if from == register => return None,
                Value::Is(Sum(from, 0)) => Recover::Register(from),
                Value::At(Sum(from, at)) if from == base => {
                    Recover::AtCfaPlus(at.checked_sub(size)?)
                }
                _ => Recover::Lost,
            };
            Some((register, recover))
        });
        let cfa = Cfa::RegisterPlus(base, size);
        Some(Table::new(self.abi, cfa, Recover::AtCfaPlus(-word), saved.collect()))
    }

    /// The machine just before the first instruction on any path from `start` that is the goal.
    fn explore(
        &self,
        start: LinkAddress,
        machine: Machine,
        is_goal: impl Fn(&Instruction, &Machine) -> bool,
    ) -> Option<Machine> {
        let mut info = InstructionInfoFactory::new();
        let mut seen = FxHashSet::default();
        let mut paths = VecDeque::from([(start.0, machine)]);
        while let Some((address, mut machine)) = paths.pop_front() {
            let code = self.image.bytes_at(LinkAddress(address));
            let bits = 8 * u32::from(self.abi.word);
            for instruction in Decoder::with_ip(bits, code, address, DecoderOptions::NONE) {
                if is_goal(&instruction, &machine) {
                    return Some(machine);
                }
                if !seen.insert(instruction.ip()) || seen.len() > MAX_INSTRUCTIONS {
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

fn ends_function(instruction: &Instruction, start: LinkAddress) -> bool {
    let is_landing_pad = matches!(instruction.mnemonic(), Mnemonic::Endbr64 | Mnemonic::Endbr32);
    instruction.mnemonic() == Mnemonic::Hlt || is_landing_pad && instruction.ip() != start.0
}
