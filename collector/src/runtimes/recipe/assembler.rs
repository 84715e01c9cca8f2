//! Writes a recipe, with names for its registers and for the places that it jumps to.

use perfpipe_formats::raw::ScriptEnd;

use super::step::{Operation, RECIPE_STEPS, REGISTERS, Recipe, Register, Step};

/// The longest name or path, and the longest table, that a recipe copies.
const TEXT_BYTES: u16 = 1024;
const TABLE_BYTES: u16 = 32 << 10;
const ZERO: Register = Register::ZERO;

/// A place in a recipe.
#[derive(Clone, Copy)]
pub(crate) struct Label(u16);

/// A register plus a constant.
#[derive(Clone, Copy)]
pub(crate) struct Sum(Register, i64);

impl std::ops::Add<i64> for Register {
    type Output = Sum;

    fn add(self, constant: i64) -> Sum {
        Sum(self, constant)
    }
}

impl From<Register> for Sum {
    fn from(register: Register) -> Self {
        Self(register, 0)
    }
}

impl From<i64> for Sum {
    fn from(constant: i64) -> Self {
        Self(ZERO, constant)
    }
}

/// Each method adds the [`Operation`] of its name.
pub(crate) struct Assembler {
    steps: Vec<Step>,
    /// By label, the index of its step. The first is that of the steps that never jump.
    places: Vec<u16>,
    registers: u8,
}

impl Assembler {
    pub(crate) fn new() -> Self {
        Self { steps: Vec::new(), places: vec![0], registers: Register::PROGRAM_COUNTER.0 }
    }

    pub(crate) fn registers<const N: usize>(&mut self) -> [Register; N] {
        std::array::from_fn(|_| {
            self.registers += 1;
            Register(self.registers)
        })
    }

    pub(crate) fn labels<const N: usize>(&mut self) -> [Label; N] {
        std::array::from_fn(|_| {
            self.places.push(u16::MAX);
            Label(self.places.len() as u16 - 1)
        })
    }

    /// Makes `label` lead to the next step.
    pub(crate) fn place(&mut self, label: Label) {
        self.places[usize::from(label.0)] = self.steps.len() as u16;
    }

    pub(crate) fn assemble(mut self) -> Recipe {
        assert!(self.steps.len() <= RECIPE_STEPS && usize::from(self.registers) < REGISTERS);
        assert!(self.places.iter().all(|&place| usize::from(place) < self.steps.len()));
        self.steps.iter_mut().for_each(|step| step.target = self.places[usize::from(step.target)]);
        Recipe(self.steps)
    }

    fn push(&mut self, operation: Operation, a: Register, sum: impl Into<Sum>) -> &mut Step {
        let Sum(b, value) = sum.into();
        self.steps.push(Step { operation, a, b, c: ZERO, target: 0, bytes: 0, value });
        self.steps.last_mut().expect("a step was just added")
    }

    fn reading(&mut self, operation: Operation, a: Register, at: Sum, bytes: u16, fails: Label) {
        let step = self.push(operation, a, at);
        (step.bytes, step.target) = (bytes, fails.0);
    }

    pub(crate) fn stop(&mut self, end: ScriptEnd) {
        self.push(Operation::Stop, ZERO, end as i64);
    }

    pub(crate) fn set(&mut self, to: Register, sum: impl Into<Sum>) {
        self.add(to, sum, ZERO);
    }

    pub(crate) fn add(&mut self, to: Register, sum: impl Into<Sum>, other: Register) {
        self.push(Operation::Add, to, sum).c = other;
    }

    pub(crate) fn subtract(&mut self, to: Register, sum: impl Into<Sum>, other: Register) {
        self.push(Operation::Subtract, to, sum).c = other;
    }

    pub(crate) fn multiply(&mut self, to: Register, sum: impl Into<Sum>, other: Register) {
        self.push(Operation::Multiply, to, sum).c = other;
    }

    pub(crate) fn and(&mut self, to: Register, from: Register, mask: i64) {
        self.push(Operation::And, to, from + mask);
    }

    pub(crate) fn shift_right(&mut self, to: Register, from: Register, bits: i64) {
        self.push(Operation::ShiftRight, to, from + bits);
    }

    /// Loads a whole word.
    pub(crate) fn load(&mut self, to: Register, at: Sum, fails: Label) {
        self.load_bytes(to, at, 8, fails);
    }

    pub(crate) fn load_bytes(&mut self, to: Register, at: Sum, bytes: u16, fails: Label) {
        self.reading(Operation::Load, to, at, bytes, fails);
    }

    pub(crate) fn jump(&mut self, to: Label) {
        self.if_equal(ZERO, ZERO, to);
    }

    pub(crate) fn if_equal(&mut self, register: Register, sum: impl Into<Sum>, to: Label) {
        self.push(Operation::IfEqual, register, sum).target = to.0;
    }

    pub(crate) fn if_unequal(&mut self, register: Register, sum: impl Into<Sum>, to: Label) {
        self.push(Operation::IfUnequal, register, sum).target = to.0;
    }

    pub(crate) fn if_below(&mut self, register: Register, sum: impl Into<Sum>, to: Label) {
        self.push(Operation::IfBelow, register, sum).target = to.0;
    }

    pub(crate) fn if_bits(&mut self, register: Register, bits: i64, to: Label) {
        self.push(Operation::IfBits, register, bits).target = to.0;
    }

    pub(crate) fn emit(&mut self, function: Register, position: impl Into<Sum>) {
        self.push(Operation::Emit, function, position);
    }

    pub(crate) fn recall(&mut self, to: Register, key: Register, scope: Register, found: Label) {
        let step = self.push(Operation::Recall, to, key);
        (step.c, step.target) = (scope, found.0);
    }

    pub(crate) fn remember(&mut self, value: Register, key: Register, scope: Register) {
        self.push(Operation::Remember, value, key).c = scope;
    }

    pub(crate) fn begin(&mut self) {
        self.push(Operation::Begin, ZERO, 0);
    }

    pub(crate) fn text(&mut self, at: Sum, length: Register, fails: Label) {
        self.reading(Operation::Text, length, at, TEXT_BYTES, fails);
    }

    /// The parts after the first 8 KiB of an object are left empty, so tables come last.
    pub(crate) fn table(&mut self, at: Sum, length: Register, fails: Label) {
        self.reading(Operation::Table, length, at, TABLE_BYTES, fails);
    }

    pub(crate) fn finish(&mut self, id: Register, number: impl Into<Sum>) {
        self.push(Operation::Finish, id, number);
    }
}
