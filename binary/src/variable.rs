//! What a probe can read.

use crate::LinkAddress;

/// A parameter or local variable that is in scope at a probe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its name in the source.
    pub name: String,
    /// Whether it is a parameter.
    pub is_parameter: bool,
    /// What it holds.
    pub value_type: ValueType,
    /// Where it is when the probe is hit.
    pub location: Location,
}

/// The type of a variable or of a return value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueType {
    /// Its name in the source, such as `size_t`.
    pub name: String,
    /// Its length in bytes; 0 if that is not known.
    pub size: u32,
    /// How to read it.
    pub kind: ValueKind,
}

/// How the bytes of a value are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    /// An integer with a sign.
    Signed,
    /// An integer without one, a boolean or a character.
    Unsigned,
    /// A pointer or a reference.
    Pointer,
    /// A pointer to `const char`. One that may be written through is most often a buffer with no
    /// text in it yet, and so is a [`Self::Pointer`].
    CString,
    /// A floating-point number, which calls do not pass in general registers.
    Float,
    /// Anything else, such as a structure or an array.
    Other,
}

/// Where a variable is. Registers have their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// In a register.
    Register(u16),
    /// In memory, at an offset from the address in a register.
    Memory {
        /// The register.
        register: u16,
        /// The offset in bytes.
        offset: i64,
    },
    /// In the binary's own data.
    Static(LinkAddress),
    /// Nowhere, because the compiler knew this value.
    Constant(u64),
    /// Optimised away, not stored yet, or only to be had by a computation.
    Unavailable,
}
