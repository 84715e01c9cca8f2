//! What a probe needs to know of the code that it goes into.

use std::path::Path;

use perfpipe_formats::{Arch, FieldKind};

use super::ProbeTarget;

/// Reads programs for the collector, which knows nothing of symbols or debug information.
pub trait Locator {
    /// Each copy of `place` in the program or library `file`, or a message that says why there is
    /// none.
    fn sites(&self, file: &Path, place: ProbeTarget<'_>) -> Result<Vec<Site>, String>;
}

/// One instruction to probe.
#[derive(Clone, Debug)]
pub struct Site {
    /// Its offset in the file.
    pub file_offset: u64,
    /// The function around it.
    pub function: String,
    /// Whether it is that function's first instruction.
    pub is_entry: bool,
    /// Whether the function is a compiler's copy, which may take other parameters than the
    /// source's.
    pub is_clone: bool,
    /// The instruction set, which decides the calling convention.
    pub arch: Arch,
    /// The parameters in their order, and the other variables in scope.
    pub variables: Vec<Variable>,
    /// What the function returns, if that is known and not `void`.
    pub returns: Option<Type>,
}

/// A variable at a [`Site`].
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// Its name in the source.
    pub name: String,
    /// Whether it is a parameter of the function.
    pub is_parameter: bool,
    /// Its type.
    pub type_: Type,
    /// Where its value is when the probe fires.
    pub location: Location,
}

/// The type of a value.
#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    /// As the source spells it.
    pub name: String,
    /// Its length in bytes.
    pub size: u32,
    /// How to record it; `None` for what a probe cannot read, such as a float or a structure.
    pub kind: Option<FieldKind>,
    /// Floats are passed in registers of their own.
    pub is_float: bool,
}

/// Where a value is. Registers go by their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// In a register.
    Register(u16),
    /// At a register's value plus an offset.
    Memory(u16, i64),
    /// At this distance in memory from the probed instruction, plus that instruction's file offset.
    Static(u64),
    /// Nowhere, since it is always this.
    Constant(u64),
    /// Optimised out.
    Unavailable,
}
