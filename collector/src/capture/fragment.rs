//! The records in which the program sends a stack.
//!
//! For each CPU the program keeps a *shadow* of the bytes that it has sent, and the reader of that
//! CPU's ring keeps the same. An address has one slot in it, which other addresses share. The
//! program reads all of a stack at every sample, but where the memory equals what its slot holds,
//! it sends only a length.

use std::mem::offset_of;

/// The fragment starts a sample's stack.
pub(super) const FIRST: u32 = 1;
/// The fragment ends it.
pub(super) const LAST: u32 = 2;
/// The size limit cut the stack.
pub(super) const FULL: u32 = 4;

/// Memory from `address` on: `same` bytes that the shadow has, then `fresh` bytes that follow this.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Fragment {
    /// The sample's user stack pointer.
    pub(super) stack_pointer: u64,
    /// The program works on whole blocks. What lies outside `low..high` is not wanted.
    pub(super) low: u64,
    pub(super) high: u64,
    pub(super) address: u64,
    /// Added to an address to give its slot, so that threads do not all compete for the same ones.
    pub(super) bias: u32,
    pub(super) same: u32,
    pub(super) fresh: u32,
    pub(super) flags: u32,
    /// Runs of the program that may overlap on one CPU are in different lanes, each with a shadow.
    pub(super) lane: u32,
    /// A power of two.
    pub(super) shadow_bytes: u32,
}

impl Fragment {
    /// Splits what the program wrote into a fragment and its fresh bytes.
    pub(super) fn parse(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (head, rest) = bytes.split_at_checked(size_of::<Self>())?;
        let word = |at: usize| head[at..].first_chunk().copied().map(u64::from_le_bytes);
        let half = |at: usize| head[at..].first_chunk().copied().map(u32::from_le_bytes);
        let fragment = Self {
            stack_pointer: word(offset_of!(Self, stack_pointer))?,
            low: word(offset_of!(Self, low))?,
            high: word(offset_of!(Self, high))?,
            address: word(offset_of!(Self, address))?,
            bias: half(offset_of!(Self, bias))?,
            same: half(offset_of!(Self, same))?,
            fresh: half(offset_of!(Self, fresh))?,
            flags: half(offset_of!(Self, flags))?,
            lane: half(offset_of!(Self, lane))?,
            shadow_bytes: half(offset_of!(Self, shadow_bytes))?,
        };
        Some((fragment, rest.get(..fragment.fresh as usize)?))
    }
}
