//! The general registers of each architecture, by their DWARF numbers.

use perfpipe_formats::Arch;
use perfpipe_formats::raw::Sample;

/// Holds the general registers of every supported architecture.
pub(crate) const REGISTERS: usize = 32;

/// The facts about a calling convention that unwinding needs.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Abi {
    pub(crate) arch: Arch,
    /// The length of an address in bytes.
    pub(crate) word: u8,
    pub(crate) sp: u8,
    pub(crate) fp: u8,
    /// The column of the return address: the instruction pointer on x86, the link register on Arm.
    pub(crate) return_address: u8,
    /// The registers that a function must hand back as it found them.
    pub(crate) preserved: &'static [u8],
    /// The kernel's number for each DWARF register.
    kernel_numbers: &'static [u8],
    kernel_pc: u32,
}

const X86_64: Abi = Abi {
    arch: Arch::X86_64,
    word: 8,
    sp: 7,
    fp: 6,
    return_address: 16,
    preserved: &[3, 6, 12, 13, 14, 15],
    kernel_numbers: &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8],
    kernel_pc: 8,
};

const X86: Abi = Abi {
    arch: Arch::X86,
    word: 4,
    sp: 4,
    fp: 5,
    return_address: 8,
    preserved: &[3, 5, 6, 7],
    kernel_numbers: &[0, 2, 3, 1, 7, 6, 4, 5, 8],
    kernel_pc: 8,
};

const AARCH64: Abi = Abi {
    arch: Arch::Aarch64,
    word: 8,
    sp: 31,
    fp: 29,
    return_address: 30,
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
    kernel_numbers: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        25, 26, 27, 28, 29, 30, 31,
    ],
    kernel_pc: 32,
};

impl Abi {
    /// Stands in for an architecture whose registers are not known.
    pub(crate) const FOR_CHAINS: &Self = &X86_64;

    pub(crate) fn of(arch: Arch) -> Option<&'static Self> {
        [&X86_64, &X86, &AARCH64].into_iter().find(|abi| abi.arch == arch)
    }

    /// The convention of a sampled process under a kernel for `arch`.
    pub(crate) fn of_sample(arch: Option<Arch>, sample: &Sample) -> Option<&'static Self> {
        match (arch?, sample.is_32_bit) {
            (Arch::X86_64 | Arch::X86, true) => Some(&X86),
            (_, true) => None,
            (arch, false) => Self::of(arch),
        }
    }

    pub(crate) fn has_link_register(&self) -> bool {
        self.arch == Arch::Aarch64
    }

    /// Wraps the result of arithmetic as the processor would.
    pub(crate) fn wrap(&self, value: u64) -> u64 {
        value & u64::MAX >> (64 - 8 * self.word)
    }

    pub(crate) fn offset(&self, base: u64, offset: i32) -> u64 {
        self.wrap(base.wrapping_add_signed(offset.into()))
    }

    pub(crate) fn sampled_pc(&self, sample: &Sample) -> Option<u64> {
        sample.register(self.kernel_pc).map(|value| self.wrap(value))
    }

    pub(crate) fn sampled(&self, sample: &Sample, register: u8) -> Option<u64> {
        let number = *self.kernel_numbers.get(usize::from(register))?;
        sample.register(number.into()).map(|value| self.wrap(value))
    }
}

/// The registers of one frame. Some have values that cannot be recovered.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Registers {
    values: [u64; REGISTERS],
    known: u32,
}

impl Registers {
    pub(crate) fn sampled(abi: &Abi, sample: &Sample) -> Self {
        let mut registers = Self::default();
        for register in 0..abi.kernel_numbers.len() as u8 {
            registers.set(register, abi.sampled(sample, register));
        }
        registers
    }

    pub(crate) fn get(&self, register: u8) -> Option<u64> {
        let value = *self.values.get(usize::from(register))?;
        (self.known >> register & 1 == 1).then_some(value)
    }

    pub(crate) fn set(&mut self, register: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
        }
    }
}
