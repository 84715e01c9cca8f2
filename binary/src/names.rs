//! What a binary says about an address.

use crate::LinkAddress;

/// A function or a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol {
    /// Its first byte.
    pub start: LinkAddress,
    /// Its length in bytes.
    pub size: u64,
    /// Its public name, demangled.
    pub name: String,
}

/// The source code behind one address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Names {
    /// Where the real function starts.
    pub start: LinkAddress,
    /// The real function, then each call that is inlined into the one before. Never empty.
    pub locations: Vec<SourceLocation>,
    /// The code is that of several identical functions, and the name lists them all.
    /// [`Binary::names_as`](crate::Binary::names_as) picks one.
    pub is_merged: bool,
}

/// A line in a function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLocation {
    /// The function's name, demangled.
    pub function: String,
    /// The path of the source file, as the compiler saw it.
    pub file: Option<String>,
    /// The line that runs or that makes the next call; 0 if it is not known.
    pub line: u32,
}

/// What Go's tables say about the frame at one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct GoFrame {
    /// How far the stack pointer has moved down since the function was entered.
    pub sp_delta: u32,
    /// The function is the root of a stack, as `runtime.goexit` is.
    pub is_top: bool,
    /// The function moves to another stack, so that `sp_delta` may not lead to its caller.
    pub writes_sp: bool,
    /// Where the function starts.
    pub start: LinkAddress,
}
