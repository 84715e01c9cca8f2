//! What HotSpot and V8 have in common: their frames lie on the thread's own stack, so that only the
//! meaning of the addresses there has to be read from the process.
//!
//! The collector does not unwind. It describes whatever a stack copy seems to refer to, live or
//! stale, and `psym` picks what its walk needs.

mod calm;
mod describer;
mod memory;
mod reader;
#[cfg(test)]
mod tests;

use perfpipe_formats::raw::Region;

pub(super) use calm::Calm;
pub(super) use describer::{Hints, Inspector, Reference};
pub(super) use memory::{Block, Memory, Metered};
pub(super) use reader::{Startup, VmReader};

/// The bits of a return address that are not a pointer authentication code.
pub(super) const ADDRESS_BITS: u64 = (1 << 48) - 1;
/// The most functions that are taken to be inlined into one another.
pub(super) const MOST_INLINED: usize = 256;

/// The aligned words of one piece of a stack copy, and the address of the first.
pub(super) fn words(region: &Region) -> (u64, &[[u8; 8]]) {
    let skipped = region.address.wrapping_neg() % 8;
    let bytes = region.bytes.get(skipped as usize..).unwrap_or_default();
    (region.address.wrapping_add(skipped), bytes.as_chunks().0)
}
