//! The three ways to say where a byte of code is, as types that cannot be mixed up.

/// A position in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An address as the linker assigned it, which is how symbols and debug info give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkAddress(pub u64);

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
