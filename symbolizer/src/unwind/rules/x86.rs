//! What x86 instructions do to a [`Machine`].

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::machine::{Machine, Sum, Value};

impl Machine {
    /// Whether the frame pointer was the last thing to come off the stack, as at the end of a frame.
    pub(super) fn has_just_popped_fp(&self) -> bool {
        self.sp_above_fp == Some(self.register(self.abi.sp))
    }

    pub(super) fn push(&mut self, value: Value) {
        self.move_sp(-i64::from(self.abi.word));
        self.store(self.register(self.abi.sp), value);
    }

    pub(super) fn run(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        let target = self.whole_register(instruction, 0);
        let amount = instruction.try_immediate(1).ok().map(|amount| i64::from(amount as i32));
        match (instruction.mnemonic(), target, amount) {
            (Mnemonic::Push, ..) => self.push(self.operand(instruction, 0)),
            (Mnemonic::Pop, ..) => {
                let value = self.pop();
                self.assign(instruction, value);
                self.sp_above_fp =
                    (target == Some(self.abi.fp)).then(|| self.register(self.abi.sp));
            }
            (Mnemonic::Leave, ..) => {
                self.set(self.abi.sp, self.register(self.abi.fp));
                let value = self.pop();
                self.set(self.abi.fp, value);
                self.sp_above_fp = Some(self.register(self.abi.sp));
            }
            (Mnemonic::Mov, ..) => self.assign(instruction, self.operand(instruction, 1)),
            (Mnemonic::Lea, ..) => self.assign(instruction, self.address(instruction)),
            (Mnemonic::Add, Some(to), Some(by)) => self.set(to, self.register(to).plus(by)),
            (Mnemonic::Sub, Some(to), Some(by)) => self.set(to, self.register(to).plus(-by)),
            // 32-bit code learns its own address by calling the next instruction.
            (Mnemonic::Call, ..) if instruction.near_branch_target() == instruction.next_ip() => {
                self.push(Value::Unknown);
            }
            (Mnemonic::Call, ..) => {
                self.sp_above_fp = None;
                self.call();
            }
            (Mnemonic::Pushf | Mnemonic::Pushfd | Mnemonic::Pushfq, ..) => {
                self.push(Value::Unknown)
            }
            (Mnemonic::Popf | Mnemonic::Popfd | Mnemonic::Popfq, ..) => drop(self.pop()),
            _ => self.run_other(instruction, info),
        }
    }

    fn run_other(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        let (fp, own_fp) = (self.abi.fp, Value::Is(Sum(self.abi.fp, 0)));
        self.is_outermost |= instruction.mnemonic() == Mnemonic::Xor
            && instruction.op0_register() == instruction.op1_register()
            && self.number(instruction.op0_register()) == Some(fp)
            && self.slot_of(own_fp).is_none()
            && self.registers.iter().filter(|value| **value == own_fp).count() == 1;
        for used in info.info(instruction).used_registers() {
            if let Some(number) = self.number(used.register())
                && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
            {
                self.set(number, Value::Unknown);
            }
        }
    }

    fn move_sp(&mut self, amount: i64) {
        self.set(self.abi.sp, self.register(self.abi.sp).plus(amount));
    }

    fn pop(&mut self) -> Value {
        let top = self.register(self.abi.sp);
        let value = self.load(top);
        self.stores.retain(|&(at, _)| Value::Is(at) != top);
        self.move_sp(self.abi.word.into());
        value
    }

    /// Writes `value` to the first operand.
    fn assign(&mut self, instruction: &Instruction, value: Value) {
        if instruction.op0_kind() == OpKind::Memory {
            self.store(self.address(instruction), value);
        } else if let Some(number) = self.number(instruction.op0_register()) {
            let is_whole = self.whole_register(instruction, 0).is_some();
            self.set(number, if is_whole { value } else { Value::Unknown });
        }
    }

    pub(super) fn operand(&self, instruction: &Instruction, index: u32) -> Value {
        match self.whole_register(instruction, index) {
            Some(number) => self.register(number),
            None if instruction.op_kind(index) == OpKind::Memory => {
                self.load(self.address(instruction))
            }
            None => instruction.try_immediate(index).map_or(Value::Unknown, Value::Constant),
        }
    }

    fn address(&self, instruction: &Instruction) -> Value {
        match self.number(instruction.memory_base()) {
            Some(base) if instruction.memory_index() == Register::None => {
                self.register(base).plus((instruction.memory_displacement32() as i32).into())
            }
            _ => Value::Unknown,
        }
    }

    fn whole_register(&self, instruction: &Instruction, index: u32) -> Option<u8> {
        let register = instruction.op_register(index);
        let is_whole = instruction.op_kind(index) == OpKind::Register
            && register.size() == usize::from(self.abi.word);
        self.number(register).filter(|_| is_whole)
    }

    /// The DWARF number of the general register that `register` is part of.
    fn number(&self, register: Register) -> Option<u8> {
        let encoding = register.is_gpr().then(|| register.full_register().number())?;
        let reordered = [0, 2, 1, 3, 7, 6, 4, 5].get(encoding).filter(|_| self.abi.word == 8);
        Some(reordered.copied().unwrap_or(encoding as u8))
    }
}
