//! The records in which Android's simpleperf differs from perf.

use super::fields::Fields;
use super::file::SECTION_BYTES;
use super::records::kind;
use crate::kernel::Head;

/// simpleperf numbers its own kinds of record from here.
pub(super) const FIRST_KIND: u32 = 32768;
/// A part of a record that is longer than a head can say, and the end of those parts.
const SPLIT: u32 = FIRST_KIND + 4;
const SPLIT_END: u32 = FIRST_KIND + 5;
pub(super) const EVENT_ID: u32 = FIRST_KIND + 6;
const TRACING_DATA: u32 = FIRST_KIND + 9;

/// The ids, each with the index of its event, of the counters that were opened during a recording.
pub(super) fn event_ids(body: &[u8]) -> impl Iterator<Item = (u64, u32)> {
    let mut fields = Fields(body.get(8..).unwrap_or_default());
    std::iter::from_fn(move || {
        let (event, id) = (fields.u64()?, fields.u64()?);
        Some((id, event.try_into().ok()?))
    })
}

/// The parts so far of a split record.
#[derive(Default)]
pub(super) struct SplitRecord(Vec<u8>);

impl SplitRecord {
    /// Takes one of simpleperf's records, and gives the tracing data that it holds or completes.
    pub(super) fn tracing_data(&mut self, head: Head, body: &[u8]) -> Option<Vec<u8>> {
        match head.kind {
            SPLIT if (self.0.len() as u64) < SECTION_BYTES => self.0.extend(body),
            SPLIT_END => {
                let whole = std::mem::take(&mut self.0);
                return data_of(Head::of(&whole)?, &whole[Head::BYTES..]);
            }
            _ => return data_of(head, body),
        }
        None
    }
}

fn data_of(head: Head, body: &[u8]) -> Option<Vec<u8>> {
    let mut fields = Fields(body);
    let length = fields.u32().filter(|_| matches!(head.kind, kind::TRACING_DATA | TRACING_DATA))?;
    fields.bytes(length).map(<[u8]>::to_vec)
}
