//! Addresses in a running process, as a type that cannot be mixed up with a file's addresses.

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
