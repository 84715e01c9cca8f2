//! Builds BPF instructions, with labels in place of offsets.
//!
//! Arithmetic and comparisons are on 64 bits, and unsigned unless their name says otherwise.

use std::os::fd::{AsRawFd, BorrowedFd};

/// A register. Calls take their arguments in 1 to 5, return in 0, and keep 6 to 9.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Register {
    R0,
    R1,
    R2,
    R3,
    R4,
    R5,
    R6,
    R7,
    R8,
    R9,
    /// The end of the function's own stack.
    Frame,
}

/// The second operand of an instruction.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(Register),
    /// Its sign is extended to 64 bits.
    Number(i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i32> for Operand {
    fn from(number: i32) -> Self {
        Self::Number(number)
    }
}

/// A number in memory.
#[derive(Clone, Copy)]
pub(super) struct Place {
    base: Register,
    offset: i16,
    size_code: u8,
}

impl Register {
    /// The 64 bits at `offset` from the address in this register.
    pub(super) const fn word(self, offset: i32) -> Place {
        assert!(offset as i16 as i32 == offset, "an offset has 16 bits");
        Place { base: self, offset: offset as i16, size_code: 0x18 }
    }

    /// Likewise, 32 bits.
    pub(super) const fn half(self, offset: i32) -> Place {
        Place { size_code: 0x00, ..self.word(offset) }
    }

    /// Likewise, 16 bits.
    pub(super) const fn quarter(self, offset: i32) -> Place {
        Place { size_code: 0x08, ..self.word(offset) }
    }
}

/// When a jump is taken.
#[derive(Clone, Copy)]
pub(super) enum Test {
    Equal = 0x10,
    Above = 0x20,
    AtLeast = 0x30,
    SharesBits = 0x40,
    Differs = 0x50,
    Below = 0xa0,
    AtMost = 0xb0,
}

/// The kernel's helper functions that the program calls.
#[derive(Clone, Copy)]
pub(super) enum Helper {
    MapLookup = 1,
    CpuNumber = 8,
    PidAndTid = 14,
    PerfEventOutput = 25,
    ReadUser = 112,
    ReadKernel = 113,
    CurrentTask = 158,
    UserRegisters = 175,
    FindMapping = 180,
    Loop = 181,
}

/// A position in the program, which may be used before it is placed.
#[derive(Clone, Copy)]
pub(super) struct Label(usize);

#[derive(Clone, Copy)]
enum Use {
    Jump,
    FunctionAddress,
}

/// A finished program.
pub(super) struct Code {
    pub(super) instructions: Vec<u64>,
    /// The first instruction of each function.
    pub(super) functions: Vec<u32>,
}

/// A program that is being written.
#[derive(Default)]
pub(super) struct Asm {
    instructions: Vec<u64>,
    functions: Vec<u32>,
    positions: Vec<Option<usize>>,
    uses: Vec<(usize, Label, Use)>,
}

const LOAD_WIDE: u8 = 0x18;
const LOAD: u8 = 0x61;
const STORE_NUMBER: u8 = 0x62;
const STORE: u8 = 0x63;
const ATOMIC: u8 = 0xc3;
const JUMP: u8 = 0x05;
const ARITHMETIC: u8 = 0x07;
const FROM_REGISTER: u8 = 0x08;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;

macro_rules! arithmetic {
    ($($name:ident = $code:literal,)*) => {$(
        pub(super) fn $name(&mut self, to: Register, operand: impl Into<Operand>) -> &mut Self {
            self.with_operand(ARITHMETIC | $code, to, operand.into())
        }
    )*};
}

impl Asm {
    arithmetic! {
        add = 0x00,
        sub = 0x10,
        mul = 0x20,
        or = 0x40,
        and = 0x50,
        shift_right = 0x70,
        xor = 0xa0,
        set = 0xb0,
    }

    pub(super) fn load(&mut self, to: Register, from: Place) -> &mut Self {
        self.put(LOAD | from.size_code, to as u8, from.base as u8, from.offset, 0)
    }

    pub(super) fn store(&mut self, to: Place, operand: impl Into<Operand>) -> &mut Self {
        let (code, from, number) = match operand.into() {
            Operand::Register(from) => (STORE, from as u8, 0),
            Operand::Number(number) => (STORE_NUMBER, 0, number),
        };
        self.put(code | to.size_code, to.base as u8, from, to.offset, number)
    }

    /// Swaps `register` with `place`, atomically.
    pub(super) fn exchange(&mut self, place: Place, register: Register) -> &mut Self {
        self.put(ATOMIC | place.size_code, place.base as u8, register as u8, place.offset, 0xe1)
    }

    pub(super) fn address_of(&mut self, to: Register, place: Place) -> &mut Self {
        self.set(to, place.base).add(to, i32::from(place.offset))
    }

    /// Loads a number without extending its sign.
    pub(super) fn set_unsigned(&mut self, to: Register, number: u32) -> &mut Self {
        self.wide(to, 0, number as i32)
    }

    pub(super) fn set_map(&mut self, to: Register, map: BorrowedFd<'_>) -> &mut Self {
        self.wide(to, 1, map.as_raw_fd())
    }

    pub(super) fn set_function(&mut self, to: Register, function: Label) -> &mut Self {
        self.uses.push((self.instructions.len(), function, Use::FunctionAddress));
        self.wide(to, 4, 0)
    }

    pub(super) fn call(&mut self, helper: Helper) -> &mut Self {
        self.put(CALL, 0, 0, 0, helper as i32)
    }

    pub(super) fn exit_with(&mut self, result: impl Into<Operand>) -> &mut Self {
        self.set(Register::R0, result).put(EXIT, 0, 0, 0, 0)
    }

    pub(super) fn jump(&mut self, to: Label) -> &mut Self {
        self.uses.push((self.instructions.len(), to, Use::Jump));
        self.put(JUMP, 0, 0, 0, 0)
    }

    pub(super) fn jump_if(
        &mut self,
        left: Register,
        test: Test,
        right: impl Into<Operand>,
        to: Label,
    ) -> &mut Self {
        self.uses.push((self.instructions.len(), to, Use::Jump));
        self.with_operand(JUMP | test as u8, left, right.into())
    }

    /// Lowers `register` to `bound` if it is above.
    pub(super) fn min(&mut self, register: Register, bound: impl Into<Operand>) -> &mut Self {
        let (within, bound) = (self.label(), bound.into());
        self.jump_if(register, Test::AtMost, bound, within).set(register, bound).place(within)
    }

    pub(super) fn label(&mut self) -> Label {
        self.positions.push(None);
        Label(self.positions.len() - 1)
    }

    pub(super) fn labels<const N: usize>(&mut self) -> [Label; N] {
        std::array::from_fn(|_| self.label())
    }

    pub(super) fn place(&mut self, label: Label) -> &mut Self {
        self.positions[label.0] = Some(self.instructions.len());
        self
    }

    /// Starts a function.
    pub(super) fn function(&mut self, label: Label) -> &mut Self {
        self.functions.push(self.instructions.len() as u32);
        self.place(label)
    }

    pub(super) fn finish(mut self) -> Code {
        for (at, label, usage) in self.uses {
            let target = self.positions[label.0].expect("every label in use is placed");
            let distance = target as i16 - at as i16 - 1;
            self.instructions[at] |= match usage {
                Use::Jump => u64::from(distance as u16) << 16,
                Use::FunctionAddress => u64::from(i32::from(distance) as u32) << 32,
            };
        }
        Code { instructions: self.instructions, functions: self.functions }
    }

    fn with_operand(&mut self, code: u8, to: Register, operand: Operand) -> &mut Self {
        match operand {
            Operand::Register(from) => self.put(code | FROM_REGISTER, to as u8, from as u8, 0, 0),
            Operand::Number(number) => self.put(code, to as u8, 0, 0, number),
        }
    }

    /// The instruction of two slots; `meaning` tells the kernel what `number` stands for.
    fn wide(&mut self, to: Register, meaning: u8, number: i32) -> &mut Self {
        self.put(LOAD_WIDE, to as u8, meaning, 0, number).put(0, 0, 0, 0, 0)
    }

    fn put(&mut self, code: u8, to: u8, from: u8, offset: i16, number: i32) -> &mut Self {
        let (registers, offset) = (u64::from(from << 4 | to), u64::from(offset as u16));
        let number = u64::from(number as u32);
        self.instructions.push(u64::from(code) | registers << 8 | offset << 16 | number << 32);
        self
    }
}
