//! Cuts perf.data into records: it unpacks compressed ones, and leaves stack copies in the file.

use std::io;
use std::sync::Arc;

use super::MAGIC;
use super::fields::Fields;
use super::file::SECTION_BYTES;
use super::input::Input;
use crate::kernel::{Head, Parser};
use crate::raw::{DeferredStack, Sample};

/// The `PERF_RECORD_*` numbers that matter here. Those from 64 up are perf's own.
pub(super) mod kind {
    pub(crate) const SAMPLE: u32 = 9;
    pub(crate) const LOST_SAMPLES: u32 = 13;
    pub(crate) const CALLCHAIN_DEFERRED: u32 = 22;
    pub(crate) const ATTR: u32 = 64;
    pub(crate) const TRACING_DATA: u32 = 66;
    pub(crate) const BUILD_ID: u32 = 67;
    pub(crate) const FINISHED_ROUND: u32 = 68;
    pub(crate) const AUXTRACE: u32 = 71;
    pub(crate) const EVENT_UPDATE: u32 = 78;
    pub(crate) const FEATURE: u32 = 80;
    pub(crate) const COMPRESSED: u32 = 81;
    pub(crate) const COMPRESSED2: u32 = 83;
}

/// perf's `PERF_RECORD_HEADER_TRACING_DATA` has only the length of the data that follows it. Early
/// versions of simpleperf use the same kind for a record that includes the data.
pub(super) fn holds_its_tracing_data(head: Head) -> bool {
    head.size > 16
}

/// A shorter sample is cheaper to read whole than to jump through.
const LONG_SAMPLE_BYTES: usize = 4096;

/// Enough for the fields before nearly any stack copy.
const FRONT_BYTES: usize = 1024;

/// A stack copy that has been left in the file until its sample's turn comes.
#[derive(Clone, Copy)]
pub(super) struct StackExtent {
    position: u64,
    address: u64,
    length: u16,
    is_full: bool,
}

/// One record, head included, in which a stack copy with an extent is empty.
pub(super) struct RecordBytes<'a> {
    pub(super) head: Head,
    pub(super) bytes: &'a [u8],
    pub(super) stack: Option<StackExtent>,
}

pub(super) struct Records {
    input: Input,
    /// What the compressed records so far hold. A record can start in one and end in the next.
    unpacked: Option<Input>,
    /// The record that was given out last is still in the window of `input`, or of `unpacked`.
    lent: (u64, u64),
    /// A record that had to be put together.
    assembled: Vec<u8>,
}

impl Records {
    pub(super) fn new(input: Input) -> Self {
        Self { input, unpacked: None, lent: (0, 0), assembled: Vec::new() }
    }

    /// The next record, or `None` at the end of the recording. Tracing data is one record.
    pub(super) fn next(&mut self, parser: Option<&Parser>) -> io::Result<Option<RecordBytes<'_>>> {
        loop {
            let (lent, lent_unpacked) = std::mem::take(&mut self.lent);
            self.input.skip(lent)?;
            if let Some(head) = self.next_unpacked(lent_unpacked)? {
                self.lent.1 = head.size.into();
                // Descriptions are kept for good, and perf never compresses one.
                if head.kind >= kind::ATTR && head.kind != kind::FINISHED_ROUND {
                    continue;
                }
                let unpacked = self.unpacked.as_mut().ok_or_else(wrong_length)?;
                return Ok(Some(RecordBytes { head, bytes: whole(unpacked, head)?, stack: None }));
            }
            let start = self.input.peek(Head::BYTES)?;
            if start.is_empty() || start == MAGIC {
                return self.expect_nothing_unpacked().map(|()| None);
            }
            let head = checked(Head::of(start).ok_or(io::ErrorKind::UnexpectedEof)?)?;
            if let Some(stack) = self.split_sample(head, parser)? {
                return Ok(Some(RecordBytes { head, bytes: &self.assembled, stack: Some(stack) }));
            }
            self.lent.0 = head.size.into();
            match head.kind {
                kind::COMPRESSED | kind::COMPRESSED2 => self.unpack(head)?,
                kind::AUXTRACE => return self.with_payload(head).map(Some),
                kind::TRACING_DATA if !holds_its_tracing_data(head) => {
                    return self.with_payload(head).map(Some);
                }
                _ => {
                    return Ok(Some(RecordBytes {
                        head,
                        bytes: whole(&mut self.input, head)?,
                        stack: None,
                    }));
                }
            }
        }
    }

    /// The copy of `sample` that was left at `extent`, unless it is empty.
    pub(super) fn locate(&self, extent: StackExtent, sample: &mut Sample) -> Option<DeferredStack> {
        let StackExtent { position, address, length, is_full } = extent;
        sample.stack_full = is_full;
        let file = Arc::clone(self.input.as_file().filter(|_| length > 0)?);
        Some(DeferredStack { file, position, address, length: length.into() })
    }

    pub(super) fn is_file(&self) -> bool {
        self.input.as_file().is_some()
    }

    /// The input, if another recording has been joined to this one.
    pub(super) fn into_next(mut self) -> Option<Input> {
        (self.input.peek(MAGIC.len()).ok()? == MAGIC).then_some(self.input)
    }

    /// The head of the next decompressed record, if all of that is there.
    fn next_unpacked(&mut self, lent: u64) -> io::Result<Option<Head>> {
        let Some(unpacked) = &mut self.unpacked else { return Ok(None) };
        unpacked.skip(lent)?;
        let Some(head) = Head::of(unpacked.peek(Head::BYTES)?) else { return Ok(None) };
        let size = usize::from(checked(head)?.size);
        Ok((unpacked.peek(size)?.len() == size).then_some(head))
    }

    fn expect_nothing_unpacked(&mut self) -> io::Result<()> {
        let Some(unpacked) = &mut self.unpacked else { return Ok(()) };
        if unpacked.peek(1)?.is_empty() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn unpack(&mut self, head: Head) -> io::Result<()> {
        let mut body = Fields(&whole(&mut self.input, head)?[Head::BYTES..]);
        let piece = if head.kind == kind::COMPRESSED { Some(body.0) } else { body.block() };
        let unpacked = self.unpacked.take().map_or_else(Input::packed, Ok)?;
        self.unpacked.insert(unpacked).feed(piece.ok_or_else(wrong_length)?);
        Ok(())
    }

    /// These records are followed by bytes that their size does not count. A trace is skipped.
    fn with_payload(&mut self, head: Head) -> io::Result<RecordBytes<'_>> {
        let record = self.input.take(std::mem::take(&mut self.lent.0) as usize)?;
        let mut body = Fields(&record[Head::BYTES..]);
        self.assembled = record[..Head::BYTES].to_vec();
        if head.kind == kind::AUXTRACE {
            self.input.skip(body.u64().ok_or_else(wrong_length)?)?;
        } else {
            let length = body.u32().filter(|&length| u64::from(length) <= SECTION_BYTES);
            self.assembled.extend(self.input.take(length.ok_or_else(wrong_length)? as usize)?);
        }
        Ok(RecordBytes { head, bytes: &self.assembled, stack: None })
    }

    /// If the next record is a long sample in a file, assembles it without its stack copy. The copy
    /// is mostly padding, and how much of it is not comes only after it.
    fn split_sample(
        &mut self,
        head: Head,
        parser: Option<&Parser>,
    ) -> io::Result<Option<StackExtent>> {
        let size = usize::from(head.size);
        let is_long_sample = head.kind == kind::SAMPLE && size >= LONG_SAMPLE_BYTES;
        let (true, Some(parser), Some(start)) = (is_long_sample, parser, self.input.position())
        else {
            return Ok(None);
        };
        let front = self.input.peek(FRONT_BYTES)?;
        let Ok(Some((offset, Some(address)))) = parser.stack_place(front) else { return Ok(None) };
        let room = front.get(offset..).and_then(|rest| Fields(rest).u64());
        let Some(room) = room.filter(|room| (1..=(size - offset - 16) as u64).contains(room))
        else {
            return Ok(None);
        };
        front[..offset].clone_into(&mut self.assembled);
        self.assembled.extend([0; 8]);
        let back_offset = offset + 8 + room as usize;
        self.input.skip(back_offset as u64)?;
        let back = self.input.peek(size - back_offset)?;
        let mut back = Fields(back.get(..size - back_offset).ok_or(io::ErrorKind::UnexpectedEof)?);
        let length = back.u64().unwrap_or(0).min(room);
        self.assembled.extend(back.0);
        self.lent.0 = (size - back_offset) as u64;
        let new_size = self.assembled.len() as u16;
        self.assembled[6..Head::BYTES].copy_from_slice(&new_size.to_le_bytes());
        let position = start + offset as u64 + 8;
        Ok(Some(StackExtent { position, address, length: length as u16, is_full: length == room }))
    }
}

fn checked(head: Head) -> io::Result<Head> {
    if usize::from(head.size) < Head::BYTES { Err(wrong_length()) } else { Ok(head) }
}

fn whole(input: &mut Input, head: Head) -> io::Result<&[u8]> {
    let size = head.size.into();
    Ok(input.peek(size)?.get(..size).ok_or(io::ErrorKind::UnexpectedEof)?)
}

pub(super) fn wrong_length() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a record has an impossible length")
}
