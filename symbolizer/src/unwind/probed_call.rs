//! Keeps the return addresses that return probes replace on the stack.

use perfpipe_formats::raw::Sample;

use super::frame::Thread;
use super::rules::{Abi, Table};

/// A call in progress whose return address a return probe has replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProbedCall {
    /// The stack pointer once it has returned.
    pub(crate) caller_sp: u64,
    pub(crate) return_address: u64,
}

impl ProbedCall {
    /// The call that `sample`, taken at a function's first instruction, is in.
    pub(crate) fn entered(abi: &Abi, sample: &Sample) -> Option<Self> {
        let mut thread = Thread::new(abi, sample);
        let frame = thread.innermost()?;
        let (caller, _) = thread.by_table(&frame, &Table::frameless(abi, 0)).ok()?;
        Some(Self { caller_sp: caller.sp, return_address: caller.pc })
    }
}
