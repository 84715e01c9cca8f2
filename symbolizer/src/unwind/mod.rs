//! Finds a sample's callers from its registers and its copy of the stack.
//!
//! `rules` works out, once for each address, how to get from a frame there to its caller. `walk`
//! and `chain` apply those rules. All files are reached through `Binary`.

mod cache;
mod chain;
mod driver;
mod expression;
mod frame;
mod memory;
mod registers;
mod rule;
pub(crate) mod rules;
mod sample;
mod walk;

pub(crate) use driver::Unwinder;
pub(crate) use registers::Abi;
pub(crate) use rule::{Landing, Quick, Rule};
pub(crate) use sample::TrackedSample;
pub(crate) use walk::{ProbedCall, Walk};

use crate::address::{Arrival, RunAddress};

/// An instruction, named so that it is equal in every process that maps its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ModuleAddress {
    /// A module's serial number, or one of the constants here.
    pub(crate) module: u32,
    /// What a named frame keeps as its address.
    pub(crate) address: u64,
}

impl ModuleAddress {
    /// The module of an address in no mapping.
    pub(crate) const NOWHERE: u32 = 0;
    /// The module of code generated at run time.
    pub(crate) const JIT: u32 = 1;
    /// The lowest serial number.
    pub(crate) const FIRST_MODULE: u32 = 2;
}

/// One frame of a walked stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct UnwoundFrame {
    pub(crate) place: ModuleAddress,
    /// The same instruction in the sampled process.
    pub(crate) address: RunAddress,
}

/// What is known about a frame at one address.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Site {
    pub(crate) place: ModuleAddress,
    pub(crate) landing: Landing,
    /// The rule in short, if it is of the common kind.
    pub(crate) quick: Option<Quick>,
    /// For [`Code::rule`].
    pub(crate) rule: u32,
}

/// The code of the sampled process.
pub(crate) trait Code {
    fn site(&mut self, address: RunAddress, arrival: Arrival) -> Site;

    fn rule(&self, index: u32) -> &Rule;

    /// The function that the call which returns to `address` calls, if it is a direct one.
    fn callee(&mut self, address: RunAddress) -> Option<RunAddress>;

    /// Whether `frame` is in the C library's function that calls `main` or a thread's function.
    fn starts_threads(&mut self, frame: UnwoundFrame) -> bool;
}
