//! Works out the frame of x86 code that has no table, such as hand-written assembly, by following
//! its instructions: from the function's start to the address, or from the address to a return.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, Register,
};

use super::machine::{Machine, Sum, Value};
use super::paths::{self, Step};
use super::registers::{Abi, REGISTERS};
use super::rule::{Cfa, Recover, Table};

pub(super) enum Verdict {
    Frame(Table),
    Outermost,
    /// The stack pointer has moved by an unknown amount, as when V8 adds missing arguments. A scratch
    /// register points to where the return address was, and may still be.
    Moved(Table),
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
        let by = |base| match machine.register(base) {
            Value::Is(Sum(from, offset)) if from == sp && offset <= 0 => {
                Some(self.table_after(&machine, Cfa::RegisterPlus(base, word.checked_sub(offset)?)))
            }
            _ => None,
        };
        // The frame pointer comes first: it holds still while a loop moves the stack pointer.
        let mut kept = [fp, sp].into_iter().chain(self.abi.preserved.iter().copied());
        let moved = || (0..REGISTERS as u8).find_map(by).map(Verdict::Moved);
        kept.find_map(by).map(Verdict::Frame).or_else(moved)
    }

    /// The frame with this `cfa`, after `machine` has run from a function's start.
    fn table_after(&self, machine: &Machine, cfa: Cfa) -> Table {
        let word = i32::from(self.abi.word);
        let saved = self.abi.preserved.iter().filter_map(|&register| {
            let own = Value::Is(Sum(register, 0));
            match machine.slot_of(own) {
                Some(Sum(base, offset)) if base == self.abi.sp => {
                    Some((register, Recover::AtCfaPlus(offset.checked_sub(word)?)))
                }
                _ => (machine.register(register) != own).then_some((register, Recover::Lost)),
            }
        });
        Table::new(self.abi, cfa, Recover::AtCfaPlus(-word), saved.collect())
    }

    /// The frame of a thread that has stopped at `pc`, if before any call it returns, links a
    /// frame, or makes an indirect jump. That jump is taken for a tail call, so this is a last resort.
    pub(super) fn to_edge(&self, pc: u64) -> Option<Table> {
        self.explore(pc, Machine::new(self.abi), |at, machine| {
            let later = match at.flow_control() {
                _ if machine.calls > 0 => return None,
                FlowControl::Return | FlowControl::IndirectBranch => Table::frameless(self.abi, 0),
                _ => self.before_linking(at)?,
            };
            let mut table = machine.rewind(&later)?;
            // How much more is pushed below a return address in a register does not matter.
            if let (Recover::Register(_), Cfa::RegisterPlus(_, size)) =
                (&table.return_address, &mut table.cfa)
                && !table.saved.iter().any(|(_, it)| matches!(it, Recover::AtCfaPlus(_)))
            {
                *size = 0.max(*size);
            }
            // Code that reloads the frame pointer has linked a frame, which is the better guide.
            let keeps_chain = table.of(self.abi.fp) != Some(&Recover::Lost);
            (keeps_chain && table.is_above_stack_pointer()).then_some(table)
        })
    }

    /// The frame before `at`, if that instruction sets the frame pointer that has just been pushed.
    pub(super) fn before_linking(&self, at: &Instruction) -> Option<Table> {
        let (abi, word) = (self.abi, i32::from(self.abi.word));
        let operands = [at.op0_register(), at.op1_register()].map(Register::full_register);
        (at.mnemonic() == Mnemonic::Mov && operands == [Register::RBP, Register::RSP]).then(|| {
            let saved = [(abi.fp, Recover::AtCfaPlus(-2 * word))].into();
            Table { saved, ..Table::frameless(abi, word) }
        })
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
            if !self.drops_arguments(&instruction) {
                machine.run(&instruction, &mut info);
            }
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

    /// Whether `at` takes a varying number of arguments off the stack before the return address is
    /// pushed back, as V8 does. Like those that `ret N` takes, they count as the caller's.
    fn drops_arguments(&self, at: &Instruction) -> bool {
        let amount = match at.mnemonic() {
            Mnemonic::Lea => at.memory_index(),
            Mnemonic::Add => at.op1_register(),
            _ => return false,
        };
        at.op0_register() == Register::RSP
            && amount != Register::None
            && (self.fetch)(at.next_ip()).mnemonic() == Mnemonic::Push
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
