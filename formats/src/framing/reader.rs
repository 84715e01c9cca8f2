//! Splits bytes into records, opens batches, and finds the seams of joined streams.

use std::io::{self, Read};
use std::ops::Range;

use super::batches::Batches;
use super::{ESSENTIAL, MAGIC, PREAMBLE_BYTES, RECORD_HEAD_BYTES, VERSION, decode, kind};
use crate::limits::RECORD_BYTES;
use crate::{Error, Header, InputKind};

/// Many batches, so that they can be decompressed ahead.
const READ_BYTES: usize = 1 << 20;

/// Why the rest of a stream cannot be read.
#[derive(Debug)]
pub(crate) struct Damage(String);

impl Damage {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }
}

impl From<io::Error> for Damage {
    fn from(error: io::Error) -> Self {
        Self(format!("reading failed ({error})"))
    }
}

impl From<prost::DecodeError> for Damage {
    fn from(error: prost::DecodeError) -> Self {
        Self::new(format!("a record is malformed ({error})"))
    }
}

impl From<Damage> for io::Error {
    fn from(Damage(cause): Damage) -> Self {
        Self::new(io::ErrorKind::InvalidData, cause)
    }
}

/// A record whose payload is not decoded yet.
pub(crate) struct Unit<'a> {
    pub(crate) kind: u8,
    pub(crate) flags: u8,
    pub(crate) payload: &'a [u8],
}

impl Unit<'_> {
    /// Adds the record to `records` as it stands in a stream.
    pub(crate) fn append_to(&self, records: &mut Vec<u8>) {
        records.extend([self.kind, self.flags]);
        records.extend((self.payload.len() as u32).to_le_bytes());
        records.extend(self.payload);
    }

    /// Passes over a record of a kind that the caller does not know, if that is allowed.
    pub(crate) fn skip(&self) -> Result<(), Damage> {
        if self.kind == kind::HEADER {
            Err(Damage::new("a second header"))
        } else if self.flags & ESSENTIAL != 0 {
            Err(Damage(format!("a record of kind {} needs a later perfpipe", self.kind)))
        } else {
            Ok(())
        }
    }
}

/// Reads the records of one or more joined streams of one kind.
pub(crate) struct UnitReader<R> {
    input: R,
    wanted: InputKind,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// The offset in the input of `buffer[0]`.
    buffer_offset: u64,
    /// Where in `buffer` the last record began.
    record_start: usize,
    batch: Vec<u8>,
    batch_position: usize,
    batches: Batches,
    streams: u64,
}

impl<R: Read> UnitReader<R> {
    pub(crate) fn new(input: R, wanted: InputKind) -> Self {
        Self {
            input,
            wanted,
            buffer: Vec::new(),
            unread: 0..0,
            buffer_offset: 0,
            record_start: 0,
            batch: Vec::new(),
            batch_position: 0,
            batches: Batches::default(),
            streams: 0,
        }
    }

    /// Reads the preamble and header of the next stream, or gives `None` if there is no other.
    pub(crate) fn open(&mut self) -> Result<Option<Header>, Error> {
        self.record_start = self.unread.start;
        let whole = self.fill(PREAMBLE_BYTES)?;
        let preamble = &self.buffer[self.unread.clone()];
        let found = InputKind::of(preamble);
        if found == InputKind::Empty && self.streams > 0 {
            return Ok(None);
        }
        let magic_bytes = preamble.len().min(MAGIC.len());
        if !whole && magic_bytes > 0 && MAGIC.starts_with(&preamble[..magic_bytes]) {
            return Err(Error::Unreadable("the stream is cut off before its header".into()));
        }
        if found == InputKind::Other && self.streams > 0 {
            let offset = self.buffer_offset + self.unread.start as u64;
            return Err(Error::Unreadable(format!("stray data follows the end, at byte {offset}")));
        }
        if found != self.wanted {
            return Err(Error::WrongKind { found, wanted: self.wanted });
        }
        let version = u16::from_le_bytes([preamble[10], preamble[11]]);
        if version != VERSION {
            return Err(Error::Version(version));
        }
        self.unread.start += PREAMBLE_BYTES;
        self.streams += 1;
        let header = self.next().and_then(|unit| match unit.kind {
            kind::HEADER => decode(unit.payload),
            _ => Err(Damage::new("the first record is of another kind")),
        });
        header.map(Some).map_err(|Damage(cause)| {
            Error::Unreadable(format!("the stream has no whole header: {cause}"))
        })
    }

    /// The next record of the open stream. The caller stops at the end record.
    pub(crate) fn next(&mut self) -> Result<Unit<'_>, Damage> {
        while self.batch_position == self.batch.len() {
            let record = self.next_outer()?;
            if self.buffer[record.start] != kind::BATCH {
                return split(&self.buffer[record]);
            }
            self.open_batch(record.start + RECORD_HEAD_BYTES..record.end)?;
        }
        let unit = split(&self.batch[self.batch_position..])?;
        self.batch_position += RECORD_HEAD_BYTES + unit.payload.len();
        match unit.kind {
            kind::BATCH | kind::END => Err(Damage::new("a batch holds a batch or an end record")),
            _ => Ok(unit),
        }
    }

    /// Whether the next record is not yet in memory, so that reading it may block.
    pub(crate) fn is_drained(&self) -> bool {
        self.batch_position == self.batch.len() && split(&self.buffer[self.unread.clone()]).is_err()
    }

    /// Gives up on the open stream and moves to the next one, if any. Returns the whole cause.
    pub(crate) fn abandon(&mut self, Damage(cause): Damage) -> String {
        let offset = self.buffer_offset + self.record_start as u64;
        self.batch.clear();
        self.batch_position = 0;
        self.batches.start_afresh();
        // A cut record swallows the start of a stream joined after it, so search the record too.
        self.unread.start = self.record_start;
        loop {
            let unread = &self.buffer[self.unread.clone()];
            if let Some(found) = memchr::memmem::find(unread, MAGIC) {
                self.unread.start += found;
                break;
            }
            self.unread.start += unread.len().saturating_sub(MAGIC.len() - 1);
            self.record_start = self.unread.start;
            if !self.fill(MAGIC.len()).unwrap_or(false) {
                self.unread.start = self.unread.end;
                break;
            }
        }
        format!("{cause}, at byte {offset}")
    }

    fn next_outer(&mut self) -> Result<Range<usize>, Damage> {
        self.record_start = self.unread.start;
        let whole_head = self.fill(RECORD_HEAD_BYTES)?;
        let head = &self.buffer[self.unread.clone()];
        if head.first().is_none_or(|&byte| byte == MAGIC[0]) {
            return Err(Damage::new("the stream stops without an end record"));
        }
        let length = if whole_head { payload_length(head) } else { 0 };
        if length > RECORD_BYTES {
            let limit = RECORD_BYTES >> 20;
            return Err(Damage(format!(
                "a record of {length} bytes is over the {limit} MiB limit"
            )));
        }
        if !self.fill(RECORD_HEAD_BYTES + length)? {
            return Err(Damage::new("the stream stops inside a record"));
        }
        self.unread.start += RECORD_HEAD_BYTES + length;
        Ok(self.record_start..self.unread.start)
    }

    fn open_batch(&mut self, payload: Range<usize>) -> Result<(), Damage> {
        let mut rest = &self.buffer[self.unread.clone()];
        let following = std::iter::from_fn(|| {
            let unit = split(rest).ok().filter(|unit| unit.kind == kind::BATCH)?;
            rest = &rest[RECORD_HEAD_BYTES + unit.payload.len()..];
            Some(unit.payload)
        });
        self.batch_position = 0;
        self.batches.open(&self.buffer[payload], following, &mut self.batch)
    }

    /// Reads until `wanted` bytes are unread; false if the input ends first.
    fn fill(&mut self, wanted: usize) -> io::Result<bool> {
        if self.unread.len() >= wanted {
            return Ok(true);
        }
        self.buffer.copy_within(self.unread.clone(), 0);
        self.buffer_offset += self.unread.start as u64;
        self.unread = 0..self.unread.len();
        self.record_start = 0;
        if self.buffer.len() < wanted {
            let mut larger = vec![0; wanted.max(READ_BYTES)];
            larger[..self.unread.end].copy_from_slice(&self.buffer[..self.unread.end]);
            self.buffer = larger;
        }
        while self.unread.end < wanted {
            match self.input.read(&mut self.buffer[self.unread.end..]) {
                Ok(0) => return Ok(false),
                Ok(count) => self.unread.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}

fn payload_length(head: &[u8]) -> usize {
    u32::from_le_bytes([head[2], head[3], head[4], head[5]]) as usize
}

/// The record at the start of `bytes`.
fn split(bytes: &[u8]) -> Result<Unit<'_>, Damage> {
    bytes
        .split_at_checked(RECORD_HEAD_BYTES)
        .and_then(|(head, rest)| {
            let payload = rest.get(..payload_length(head))?;
            Some(Unit { kind: head[0], flags: head[1], payload })
        })
        .ok_or_else(|| Damage::new("a batch stops inside a record"))
}
