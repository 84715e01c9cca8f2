//! Finds a sample's callers from its registers and its copy of the stack.
//!
//! `rules` works out how to get from a frame at an address to its caller, and `cache` remembers
//! that. `walk` applies one rule, and `copy` and `chain` string those steps together. All files are
//! reached through `Binary`.

mod cache;
mod chain;
mod copy;
mod driver;
mod expression;
mod frame;
mod generated;
mod machines;
mod memory;
mod probed_call;
mod rules;
mod sample;
mod walk;

pub(crate) use driver::Unwinder;
pub(crate) use probed_call::ProbedCall;
pub(crate) use rules::Abi;
pub(crate) use sample::TrackedSample;
