//! Writes a raw stream.

use std::io::{self, Write};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::difference::{self, cost};
use super::{Record, Region, Sample};
use crate::framing::{UnitWriter, kind};
use crate::{End, Header};

/// Past this, both sides drop their stack copies, so that lost exits cannot make them grow.
const REMEMBERED_BYTES: usize = 48 << 20;

/// Writes records in compressed batches, with stack copies as differences.
pub struct Writer<W> {
    units: UnitWriter<W>,
    copies: Copies,
    whole: Vec<Region>,
    difference: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Starts a stream, and flushes its header.
    pub fn new(output: W, header: &Header) -> io::Result<Self> {
        let units = UnitWriter::new(output, b'R', header)?.compressed()?;
        Ok(Self { units, copies: Copies::default(), whole: Vec::new(), difference: Vec::new() })
    }

    /// Adds a record. It reaches the output with a full batch, or at the next flush.
    pub fn write(&mut self, mut record: Record) -> io::Result<()> {
        match &mut record {
            Record::Sample(sample) if !sample.stack.is_empty() => self.take_differences(sample)?,
            Record::Exit(exit) => self.copies.forget(exit.tid),
            _ => {}
        }
        record.encode(&mut self.units)
    }

    /// Ends the current batch and flushes the output.
    pub fn flush(&mut self) -> io::Result<()> {
        self.units.flush()
    }

    /// Ends the stream, and returns the flushed output.
    pub fn finish(self, end: &End) -> io::Result<W> {
        self.units.finish(end)
    }

    fn take_differences(&mut self, sample: &mut Sample) -> io::Result<()> {
        if self.copies.bytes > REMEMBERED_BYTES {
            self.copies = Copies::default();
            self.units.write(kind::RESET, &())?;
        }
        let previous = self.copies.of(sample.tid);
        for region in &mut sample.stack {
            self.difference.clear();
            difference::encode(region, previous, &mut self.difference);
            let address = region.address;
            let bytes = Bytes::copy_from_slice(&self.difference);
            self.whole.push(std::mem::replace(region, Region { address, bytes }));
        }
        self.copies.remember(sample.tid, self.whole.drain(..));
        Ok(())
    }
}

/// The last copy of each thread. The reader keeps its own in step.
#[derive(Default)]
struct Copies {
    by_tid: FxHashMap<u32, Vec<Region>>,
    bytes: usize,
}

impl Copies {
    /// The thread's last copy, in order of address.
    fn of(&self, tid: u32) -> &[Region] {
        self.by_tid.get(&tid).map_or(&[], Vec::as_slice)
    }

    fn remember(&mut self, tid: u32, regions: impl IntoIterator<Item = Region>) {
        let copy = self.by_tid.entry(tid).or_default();
        self.bytes -= cost(copy);
        copy.clear();
        copy.extend(regions);
        copy.sort_by_key(|region| region.address);
        self.bytes += cost(copy);
    }

    fn forget(&mut self, tid: u32) {
        self.bytes -= self.by_tid.remove(&tid).map_or(0, |copy| cost(&copy));
    }
}
