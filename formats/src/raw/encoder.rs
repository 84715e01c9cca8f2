//! The part of writing a raw stream that any thread can do: differences, encoding and compression.

use std::io::{self, Write};

use bytes::BytesMut;

use super::{Record, Region, difference};
use crate::framing::{UnitWriter, kind};

/// A record with all that its bytes depend on. See [`Writer::prepare`](super::Writer::prepare).
pub struct Prepared {
    pub(super) record: Record,
    /// The previous copy of a sample's thread, in order of address.
    pub(super) previous: Vec<Region>,
    /// Both sides drop their copies before it.
    pub(super) resets: bool,
}

impl Prepared {
    /// Roughly how much memory it holds.
    pub fn bytes(&self) -> usize {
        const SMALL_PARTS: usize = 512;
        SMALL_PARTS
            + match &self.record {
                Record::Sample(sample) => difference::cost(&sample.stack),
                Record::FileChunk(chunk) => chunk.bytes.len(),
                Record::JitData(data) => data.bytes.len(),
                _ => 0,
            }
    }
}

/// Turns records into compressed batches.
pub struct Encoder<W> {
    pub(super) units: UnitWriter<W>,
    /// The memory for differences, which is used again once they are encoded.
    differences: BytesMut,
}

impl<W: Write> Encoder<W> {
    pub(super) fn new(units: UnitWriter<W>) -> io::Result<Self> {
        Ok(Self { units: units.compressed()?, differences: BytesMut::new() })
    }

    pub(super) fn add(
        &mut self,
        Prepared { mut record, previous, resets }: Prepared,
    ) -> io::Result<()> {
        if resets {
            self.units.write(kind::RESET, &())?;
        }
        if let Record::Sample(sample) = &mut record {
            for region in &mut sample.stack {
                self.differences.reserve(region.bytes.len() + region.bytes.len() / 8);
                difference::encode(region, &previous, &mut self.differences);
                region.bytes = self.differences.split().freeze();
            }
        }
        record.encode(&mut self.units)
    }
}

impl Encoder<Vec<u8>> {
    /// An encoder for a part of a stream.
    pub fn detached() -> io::Result<Self> {
        Self::new(UnitWriter::without_start(Vec::new()))
    }

    /// The batches of `records`, for [`Writer::write_batches`](super::Writer::write_batches).
    pub fn encode(&mut self, records: Vec<Prepared>) -> io::Result<Vec<u8>> {
        records.into_iter().try_for_each(|record| self.add(record))?;
        self.units.flush()?;
        Ok(std::mem::take(self.units.output()))
    }
}
