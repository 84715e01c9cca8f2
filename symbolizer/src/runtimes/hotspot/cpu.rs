//! How HotSpot uses the registers of each architecture. The numbers are DWARF's.

use perfpipe_formats::Arch;

/// A thread's general registers, where their values are known.
pub(crate) type Registers = [Option<u64>; 32];

pub(super) struct Cpu {
    pub(super) arch: Arch,
    pub(super) sp: u8,
    pub(super) fp: u8,
    /// Holds the return address on entry to a function. Without one, the top of the stack does.
    pub(super) link: Option<u8>,
    /// What a call leaves as it is, besides the stack pointer.
    pub(super) preserved: &'static [u8],
    /// The interpreter's current bytecode, and how far below its frame pointer it saves that.
    pub(super) bytecode: u8,
    pub(super) bytecode_slot: u64,
    /// An exception's handler is jumped to through one of these,
    pub(super) handlers: &'static [u8],
    /// with the address at which the exception arrives in this one.
    pub(super) exception_pc: u8,
}

const X86_64: Cpu = Cpu {
    arch: Arch::X86_64,
    sp: 7,
    fp: 6,
    link: None,
    preserved: &[3, 6, 12, 13, 14, 15],
    bytecode: 13,
    bytecode_slot: 64,
    handlers: &[3, 8],
    exception_pc: 1,
};

const AARCH64: Cpu = Cpu {
    arch: Arch::Aarch64,
    sp: 31,
    fp: 29,
    link: Some(30),
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
    bytecode: 22,
    bytecode_slot: 72,
    handlers: &[1],
    exception_pc: 30,
};

impl Cpu {
    pub(super) fn of(arch: Arch) -> Option<&'static Self> {
        [&X86_64, &AARCH64].into_iter().find(|cpu| cpu.arch == arch)
    }

    /// The register in which an adapter hands its caller's stack pointer to the interpreter.
    pub(super) fn caller_sp(&self, version: u32) -> u8 {
        if self.arch == Arch::Aarch64 && version >= 20 { 19 } else { 13 }
    }

    /// Whether `code` ends with a call instruction.
    pub(super) fn ends_in_call(&self, code: &[u8]) -> bool {
        match (self.link, code) {
            (None, [.., 0xe8, _, _, _, _] | [.., 0xff, 0xd0..=0xd7]) => true,
            (Some(_), [.., 0x94..=0x97] | [.., 0x3f, 0xd6]) => true,
            (None | Some(_), _) => false,
        }
    }
}
