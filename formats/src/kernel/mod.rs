//! Turns the records of a `perf_event_open` ring into [`Record`]s, from bytes alone.
//!
//! The collector reads them from live rings, and perf.data holds the same bytes. All numbers are
//! little-endian.

mod compact;
mod cursor;
mod deltas;
mod layout;
mod sample;
mod side_band;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

use crate::raw::Record;
use cursor::Cursor;
pub use deltas::Deltas;
pub use layout::Layout;

/// The `PERF_RECORD_SAMPLE` kind.
const SAMPLE: u32 = 9;

/// The eight bytes that start every record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// A `PERF_RECORD_*` number.
    pub kind: u32,
    /// The `PERF_RECORD_MISC_*` bits.
    pub misc: u16,
    /// The record's length, head included.
    pub size: u16,
}

impl Head {
    /// The head's own length.
    pub const BYTES: usize = 8;

    /// Reads the head that `bytes` start with, if there are enough of them.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let word = u64::from_le_bytes(*bytes.first_chunk()?);
        Some(Self { kind: word as u32, misc: (word >> 32) as u16, size: (word >> 48) as u16 })
    }

    fn cpu_mode(self) -> u16 {
        self.misc & 7
    }

    fn is_guest(self) -> bool {
        matches!(self.cpu_mode(), 4 | 5)
    }
}

/// Why a record cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    /// It ends before the fields that its event promises.
    #[error("a kernel record is shorter than its fields")]
    Short,
    /// It is a sample whose id belongs to no event.
    #[error("a sample has the id {0}, which belongs to no event")]
    UnknownId(u64),
}

/// A record, and where it came from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Parsed {
    /// The record. A sample's readings are running totals until [`Deltas::apply`] has seen it.
    pub record: Record,
    /// Its time, which some kinds of [`Record`] do not keep; 0 if the event records none.
    pub time_ns: u64,
    /// The kernel's id of the event that wrote it, or 0. An inherited event has its parent's.
    pub id: u64,
    /// The thread that was running when it was written, or 0.
    pub tid: u32,
    /// The sample's readings count one thread, and not all that share the id.
    reads_per_thread: bool,
    /// The sample's user chain is deferred: it follows in a record with this cookie.
    pub(crate) cookie: Option<u64>,
}

impl Parsed {
    /// A record that no event wrote.
    pub fn new(record: Record, time_ns: u64) -> Self {
        Self { record, time_ns, id: 0, tid: 0, reads_per_thread: false, cookie: None }
    }
}

/// The user chain of the samples that a thread took with this cookie since it entered the kernel.
pub(crate) struct DeferredChain {
    pub(crate) time_ns: u64,
    pub(crate) tid: u32,
    pub(crate) cookie: u64,
    /// Innermost first.
    pub(crate) addresses: Vec<u64>,
}

/// Reads the records of a set of events.
#[derive(Clone, Debug)]
pub struct Parser {
    layouts: Vec<Layout>,
    events: FxHashMap<u64, u32>,
    /// Some event asks for build ids in its mappings.
    any_build_ids: bool,
}

impl Parser {
    /// Records name an event by its index in `layouts`. As in perf, the first layout tells where
    /// all records keep their id.
    pub fn new(mut layouts: Vec<Layout>) -> Self {
        if layouts.is_empty() {
            layouts.push(Layout::default());
        }
        let any_build_ids = layouts.iter().any(|layout| layout.build_ids);
        Self { layouts, events: FxHashMap::default(), any_build_ids }
    }

    /// Says that the kernel's `id` belongs to the event with index `event`, if there is one.
    pub fn add_id(&mut self, id: u64, event: u32) {
        if (event as usize) < self.layouts.len() {
            self.events.insert(id, event);
        }
    }

    /// The index of the event that `id` belongs to.
    pub(crate) fn event_of(&self, id: u64) -> Option<u32> {
        self.events.get(&id).copied()
    }

    /// Reads one whole record, head included. Kinds that a raw stream has no use for give `None`,
    /// as do a guest's mappings. The kernel's own mappings come with the pid `u32::MAX`.
    pub fn parse(&self, bytes: &[u8]) -> Result<Option<Parsed>, Malformed> {
        let head = Head::of(bytes).ok_or(Malformed::Short)?;
        let body = bytes.get(Head::BYTES..head.size.into()).ok_or(Malformed::Short)?;
        if head.kind != SAMPLE {
            return side_band::parse(self, head, body);
        }
        let (id, event) = self.origin_of_sample(body)?;
        let (sample, cookie) = sample::parse(self, event, head, body)?;
        let (time_ns, tid) = (sample.time_ns, sample.tid);
        let reads_per_thread = self.layouts[event as usize].inherits;
        let record = Record::Sample(sample);
        Ok(Some(Parsed { record, time_ns, id, tid, reads_per_thread, cookie }))
    }

    /// Reads a whole `PERF_RECORD_CALLCHAIN_DEFERRED`, head included.
    pub(crate) fn parse_deferred_chain(&self, bytes: &[u8]) -> Result<DeferredChain, Malformed> {
        side_band::deferred_chain(self, bytes.get(Head::BYTES..).ok_or(Malformed::Short)?)
    }

    /// The id and the event of the sample with this body.
    fn origin_of_sample(&self, body: &[u8]) -> Result<(u64, u32), Malformed> {
        let id = match self.layouts[0].id_word_in_sample() {
            Some(word) => Cursor::new(body).after_words(word)?.u64()?,
            None => 0,
        };
        let event = match self.event_of(id) {
            Some(event) => event,
            None if self.layouts.len() == 1 || id == 0 => 0,
            None => return Err(Malformed::UnknownId(id)),
        };
        Ok((id, event))
    }
}
