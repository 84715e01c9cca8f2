//! The registers and the stack of an emulated thread. A value is `None` if it is not known.

use perfpipe_formats::named::StackEnd;

use crate::runtimes::hotspot::cpu::{Cpu, Registers};

/// Stands in for a stack pointer that is computed from unknown values. No process has memory here,
/// so only what the run itself stores can be read back.
const UNKNOWN_STACK: u64 = 0x4000_0000_0000_0000;
/// More than any stub saves.
const MOST_STORES: usize = 256;

/// Reads a word of the sample's stack copy.
pub(in super::super) type ReadStack<'a> = &'a dyn Fn(u64) -> Result<u64, StackEnd>;

/// Where a thread goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in super::super) enum Flow {
    Next,
    /// To the next instruction, having restored the frame pointer from the frame at this address.
    Leave(u64),
    /// To a function that is taken to return.
    Call,
    Jump(u64),
    /// There, or to the next instruction.
    Branch(u64),
    /// To a computed address, which is in the given register unless it is in memory.
    Indirect(Option<u64>, Option<u8>),
    Return(Option<u64>),
    /// Nowhere.
    Trap,
}

#[derive(Clone)]
pub(in super::super) struct State<'a> {
    cpu: &'static Cpu,
    registers: Registers,
    stack: ReadStack<'a>,
    stores: Vec<(u64, Option<u64>)>,
}

impl<'a> State<'a> {
    pub(in super::super) fn new(
        cpu: &'static Cpu,
        registers: Registers,
        stack: ReadStack<'a>,
    ) -> Self {
        Self { cpu, registers, stack, stores: Vec::new() }
    }

    pub(in super::super) fn get(&self, register: u8) -> Option<u64> {
        *self.registers.get(usize::from(register))?
    }

    /// The stack pointer, unless it has been computed from unknown values.
    pub(in super::super) fn sp(&self) -> Option<u64> {
        self.get(self.cpu.sp).filter(|&sp| Self::is_real(sp))
    }

    /// Whether an address on the emulated stack is one that the thread has too.
    pub(in super::super) fn is_real(address: u64) -> bool {
        address < UNKNOWN_STACK / 2
    }

    pub(in super::super) fn fp(&self) -> Option<u64> {
        self.get(self.cpu.fp)
    }

    pub(in super::super) fn load(&self, address: u64) -> Option<u64> {
        self.read(address).ok()
    }

    pub(in super::super) fn read(&self, address: u64) -> Result<u64, StackEnd> {
        match self.stores.iter().find(|(at, _)| *at == address) {
            Some(&(_, value)) => value.ok_or(StackEnd::ScriptBroken),
            None if Self::is_real(address) => (self.stack)(address),
            None => Err(StackEnd::ScriptBroken),
        }
    }

    pub(super) fn plus(&self, register: u8, offset: i64) -> Option<u64> {
        self.get(register).map(|value| value.wrapping_add_signed(offset))
    }

    pub(super) fn set(&mut self, register: u8, value: Option<u64>) {
        let fresh = UNKNOWN_STACK + ((self.stores.len() as u64) << 32);
        if let Some(slot) = self.registers.get_mut(usize::from(register)) {
            *slot = value.or((register == self.cpu.sp).then_some(fresh));
        }
    }

    pub(super) fn store(&mut self, address: Option<u64>, value: Option<u64>) {
        let Some(address) = address else { return };
        if let Some(slot) = self.stores.iter_mut().find(|(at, _)| *at == address) {
            slot.1 = value;
        } else if self.stores.len() < MOST_STORES {
            self.stores.push((address, value));
        }
    }

    /// Loads `register` from `address`.
    pub(super) fn restore(&mut self, register: u8, address: Option<u64>) -> Flow {
        let left = address.filter(|_| register == self.cpu.fp && address == self.fp());
        self.set(register, address.and_then(|address| self.load(address)));
        left.map_or(Flow::Next, Flow::Leave)
    }

    /// Forgets the registers that a callee may change.
    pub(super) fn call(&mut self) -> Flow {
        let Cpu { sp, preserved, .. } = *self.cpu;
        for register in (0..32).filter(|it| *it != sp && !preserved.contains(it)) {
            self.set(register, None);
        }
        Flow::Call
    }
}
