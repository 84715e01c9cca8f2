//! The envelope of both streams: a preamble, then records of kind, flags, length and payload.

mod batches;
mod payload;
mod reader;
mod writer;

pub(crate) use payload::{check_entries, decode, decode_into};
pub(crate) use reader::{Damage, Unit, UnitReader};
pub(crate) use writer::UnitWriter;

/// No record has the first byte as its kind, so a reader finds the seam of two joined streams.
pub(crate) const MAGIC: &[u8] = b"\x89perfpipe";
pub(crate) const VERSION: u16 = 1;
pub(crate) const PREAMBLE_BYTES: usize = 12;
pub(crate) const RECORD_HEAD_BYTES: usize = 6;

/// A reader that does not know a record with this flag must stop rather than skip it.
pub(crate) const ESSENTIAL: u8 = 1;

/// The kinds of record that both streams have.
pub(crate) mod kind {
    pub(crate) const HEADER: u8 = 1;
    pub(crate) const END: u8 = 2;
    pub(crate) const BATCH: u8 = 3;
    pub(crate) const RESET: u8 = 4;
    pub(crate) const LOST: u8 = 5;
    pub(crate) const THROTTLE: u8 = 6;
    pub(crate) const TOTAL: u8 = 7;
    pub(crate) const NOTICE: u8 = 8;
}
