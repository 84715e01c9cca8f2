//! The ways to say where an instruction is, as types that cannot be mixed up.

/// An address in a running process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RunAddress(pub(crate) u64);

/// How a frame's address was come by, which decides the instruction that it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arrival {
    /// The thread was stopped before this instruction.
    Stopped,
    /// A call is to return here. The frame stands for that call, which ends one byte earlier and
    /// may be the last instruction of its function.
    Returning,
}

impl Arrival {
    /// An address within the instruction that a frame at `address` stands for.
    pub(crate) fn instruction(self, address: u64) -> u64 {
        address.wrapping_sub(u64::from(self == Self::Returning))
    }
}

/// What holds an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum ModuleKey {
    /// No executable mapping.
    #[default]
    Unmapped,
    /// Memory that the process fills with code itself.
    Generated,
    /// The module with this serial number.
    File(u32),
    /// The same, in a frame that only runs the script frames next to it.
    Interpreter(u32),
    /// This position in a script's function, whose id stands in for the address.
    Script(u32),
    /// A routine that a virtual machine has generated, with the id of its name as the address.
    Stub { is_hidden: bool },
    /// Any regular expression that PCRE2 has compiled, with 0 as the address.
    RegExp,
}

/// An instruction, named so that it is equal in every process that maps its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ModuleAddress {
    pub(crate) module: ModuleKey,
    /// The link-time address; the offset in a file that cannot be read; or else the run-time address.
    pub(crate) address: u64,
}

/// One frame of a walked stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct UnwoundFrame {
    pub(crate) instruction: ModuleAddress,
    /// The same instruction in the sampled process.
    pub(crate) address: RunAddress,
    /// The stack pointer, or 0 if it is not known. The frame reaches from there to its caller's.
    pub(crate) sp: u64,
}

impl UnwoundFrame {
    /// A frame whose place on the stack is not known.
    pub(crate) fn at(instruction: ModuleAddress, address: RunAddress) -> Self {
        Self { instruction, address, sp: 0 }
    }

    pub(crate) fn is_generated(&self) -> bool {
        self.instruction.module == ModuleKey::Generated
    }
}
