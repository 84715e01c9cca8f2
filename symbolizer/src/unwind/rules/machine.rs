//! The registers and the stack of code that is run on symbols instead of numbers.

use super::registers::{Abi, REGISTERS};
use super::rule::{Cfa, Recover, Table};

const GENERAL_ON_X86: usize = 16;
/// More stores than this are spills, which are of no interest.
const SLOTS: usize = 24;

/// A register's value when the run began, plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sum(pub(super) u8, pub(super) i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Unknown,
    Is(Sum),
    /// What memory held at this address when the run began.
    At(Sum),
    Constant(u64),
}

impl Value {
    pub(super) fn plus(self, amount: i64) -> Self {
        let Self::Is(Sum(base, offset)) = self else { return Self::Unknown };
        let offset = i32::try_from(amount).ok().and_then(|amount| offset.checked_add(amount));
        offset.map_or(Self::Unknown, |offset| Self::Is(Sum(base, offset)))
    }
}

/// The registers, by DWARF number, and the stores made so far.
#[derive(Clone)]
pub(super) struct Machine {
    pub(super) abi: &'static Abi,
    pub(super) registers: [Value; REGISTERS],
    pub(super) stores: Vec<(Sum, Value)>,
    /// The frame pointer was zeroed without being saved, which marks a thread's outermost frame.
    pub(super) is_outermost: bool,
    /// How many calls it has passed.
    pub(super) calls: u32,
    /// The stack pointer just after the frame pointer was last popped.
    pub(super) sp_above_fp: Option<Value>,
}

impl Machine {
    pub(super) fn new(abi: &'static Abi) -> Self {
        let general = if abi.has_link_register() { REGISTERS } else { GENERAL_ON_X86 };
        let registers = std::array::from_fn(|number| match number < general {
            true => Value::Is(Sum(number as u8, 0)),
            false => Value::Unknown,
        });
        Self {
            abi,
            registers,
            stores: Vec::new(),
            is_outermost: false,
            calls: 0,
            sp_above_fp: None,
        }
    }

    pub(super) fn register(&self, number: u8) -> Value {
        self.registers.get(usize::from(number)).copied().unwrap_or(Value::Unknown)
    }

    pub(super) fn load(&self, address: Value) -> Value {
        let Value::Is(address) = address else { return Value::Unknown };
        let stored = self.stores.iter().find(|(at, _)| *at == address);
        stored.map_or(Value::At(address), |&(_, value)| value)
    }

    /// The first address at which `value` was stored and still is.
    pub(super) fn slot_of(&self, value: Value) -> Option<Sum> {
        self.stores.iter().find(|(_, stored)| *stored == value).map(|&(at, _)| at)
    }

    pub(super) fn set(&mut self, number: u8, value: Value) {
        self.registers[usize::from(number)] = value;
    }

    pub(super) fn store(&mut self, address: Value, value: Value) {
        let Value::Is(address) = address else { return };
        if let Some(slot) = self.stores.iter_mut().find(|(at, _)| *at == address) {
            slot.1 = value;
        } else if self.stores.len() < SLOTS {
            self.stores.push((address, value));
        }
    }

    /// Forgets the registers that a callee may change.
    pub(super) fn call(&mut self) {
        self.calls += 1;
        let Abi { sp, preserved, .. } = *self.abi;
        for number in (0..REGISTERS as u8).filter(|it| *it != sp && !preserved.contains(it)) {
            self.set(number, Value::Unknown);
        }
    }

    /// The frame where the run began, given that `later` describes it where the machine is now.
    pub(super) fn rewind(&self, later: &Table) -> Option<Table> {
        let Cfa::RegisterPlus(register, offset) = later.cfa else { return None };
        let cfa = self.register(register).plus(offset.into());
        let Value::Is(Sum(base, size)) = cfa else { return None };
        let earlier = |recover: &Recover| {
            let value = match *recover {
                Recover::AtCfaPlus(at) => self.load(cfa.plus(at.into())),
                Recover::Register(register) => self.register(register),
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
}
