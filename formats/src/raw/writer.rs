//! Writes a raw stream.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::difference::cost;
use super::encoder::{Encoder, Prepared};
use super::{Record, Region};
use crate::framing::UnitWriter;
use crate::{End, Header};

/// Past this, both sides drop their stack copies, so that lost exits cannot make them grow.
const REMEMBERED_BYTES: usize = 48 << 20;
/// A thread can be sampled just after its Exit record, and only a reset drops that copy. One is due
/// when such copies take this much, and more than all the others.
const EXITED_BYTES: usize = 1 << 20;
const RECENT_EXITS: usize = 4096;

/// Writes records in compressed batches, with stack copies as differences.
pub struct Writer<W> {
    encoder: Encoder<W>,
    copies: Copies,
}

impl<W: Write> Writer<W> {
    /// Starts a stream, and flushes its header.
    pub fn new(output: W, header: &Header) -> io::Result<Self> {
        let encoder = Encoder::new(UnitWriter::new(output, b'R', header)?)?;
        Ok(Self { encoder, copies: Copies::default() })
    }

    /// Adds a record. It reaches the output with a full batch, or at the next flush.
    pub fn write(&mut self, record: Record) -> io::Result<()> {
        let prepared = self.prepare(record);
        self.encoder.add(prepared)
    }

    /// Gives a record its place in the stream, and leaves the rest of the work to an [`Encoder`].
    /// Its batch must be written before that of any later record.
    pub fn prepare(&mut self, record: Record) -> Prepared {
        let (mut previous, mut resets) = (Vec::new(), false);
        match &record {
            Record::Sample(sample) if !sample.stack.is_empty() => {
                resets = self.copies.are_too_many();
                if resets {
                    self.copies = Copies::default();
                }
                previous = self.copies.replace(sample.tid, sample.stack.clone());
            }
            Record::Exit(exit) => self.copies.forget(exit.tid),
            _ => {}
        }
        Prepared { record, previous, resets }
    }

    /// Adds what an [`Encoder`] has made of prepared records.
    pub fn write_batches(&mut self, batches: &[u8]) -> io::Result<()> {
        self.encoder.units.flush()?;
        self.encoder.units.output().write_all(batches)
    }

    /// Ends the current batch and flushes the output.
    pub fn flush(&mut self) -> io::Result<()> {
        self.encoder.units.flush()
    }

    /// Ends the stream, and returns the flushed output.
    pub fn finish(self, end: &End) -> io::Result<W> {
        self.encoder.units.finish(end)
    }
}

/// The last copy of each thread. The reader keeps its own in step.
#[derive(Default)]
struct Copies {
    by_tid: FxHashMap<u32, Vec<Region>>,
    bytes: usize,
    recent_exits: FxHashSet<u32>,
    /// The part of `bytes` that was copied after its thread's exit.
    exited_bytes: usize,
}

impl Copies {
    fn are_too_many(&self) -> bool {
        self.bytes > REMEMBERED_BYTES || self.exited_bytes > EXITED_BYTES.max(self.bytes / 2)
    }

    /// Returns the thread's last copy, in order of address.
    fn replace(&mut self, tid: u32, mut copy: Vec<Region>) -> Vec<Region> {
        copy.sort_by_key(|region| region.address);
        self.bytes += cost(&copy);
        if self.recent_exits.remove(&tid) {
            self.exited_bytes += cost(&copy);
        }
        let previous = self.by_tid.insert(tid, copy).unwrap_or_default();
        self.bytes -= cost(&previous);
        previous
    }

    fn forget(&mut self, tid: u32) {
        if self.recent_exits.len() == RECENT_EXITS {
            self.recent_exits.clear();
        }
        self.recent_exits.insert(tid);
        self.bytes -= self.by_tid.remove(&tid).map_or(0, |copy| cost(&copy));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::raw::{Exit, Sample};

    #[test]
    fn copies_of_threads_that_are_sampled_after_their_exit_do_not_pile_up() {
        let mut writer = Writer::new(io::sink(), &Header::default()).unwrap();
        let stack = vec![Region { address: 0x1000, bytes: vec![1; 2048].into() }];
        for tid in 0..10_000 {
            writer.prepare(Record::Exit(Exit { tid, ..Exit::default() }));
            let sample = Sample { tid, stack: stack.clone(), ..Sample::default() };
            writer.prepare(Record::Sample(sample.into()));
            assert!(writer.copies.bytes < 2 << 20);
        }
    }
}
