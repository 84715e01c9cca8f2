//! Frames records and hands them to the output in large writes, as batches if asked.

use std::io::{self, Write};

use prost::Message;

use super::{ESSENTIAL, MAGIC, RECORD_HEAD_BYTES, Unit, VERSION, kind};
use crate::limits::RECORD_BYTES;
use crate::{End, Header};

/// Small enough to stay in the processor's cache between encoding and compressing.
const WRITE_BYTES: usize = 256 << 10;
/// Below 0, zstd leaves literal bytes as they are. Stacks get 5% larger, and take a fifth less time.
const COMPRESSION_LEVEL: i32 = -1;

pub(crate) struct UnitWriter<W> {
    output: W,
    pending: Vec<u8>,
    compressor: Option<(zstd::bulk::Compressor<'static>, Vec<u8>)>,
}

impl<W: Write> UnitWriter<W> {
    /// Writes the preamble, with `letter` as the stream's kind, and the header.
    pub(crate) fn new(output: W, letter: u8, header: &Header) -> io::Result<Self> {
        let pending = [MAGIC, &[letter], &VERSION.to_le_bytes()].concat();
        let mut writer = Self { output, pending, compressor: None };
        writer.write(kind::HEADER, header)?;
        writer.flush()?;
        Ok(writer)
    }

    /// For records that continue a stream.
    pub(crate) fn without_start(output: W) -> Self {
        Self { output, pending: Vec::new(), compressor: None }
    }

    pub(crate) fn output(&mut self) -> &mut W {
        &mut self.output
    }

    /// Puts the records written from now on into compressed batches.
    pub(crate) fn compressed(mut self) -> io::Result<Self> {
        let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
        compressor.include_checksum(true)?;
        self.compressor = Some((compressor, Vec::new()));
        Ok(self)
    }

    pub(crate) fn write(&mut self, kind: u8, message: &impl Message) -> io::Result<()> {
        let start = self.pending.len();
        self.pending.extend_from_slice(&[kind, 0, 0, 0, 0, 0]);
        message.encode_raw(&mut self.pending);
        let length = self.pending.len() - start - RECORD_HEAD_BYTES;
        // The margin keeps a batch within the limit, whatever precedes this record in it.
        if length > RECORD_BYTES - 2 * WRITE_BYTES {
            self.pending.truncate(start);
            let cause = format!("a record of {length} bytes is too large for the stream");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        self.pending[start + 2..][..4].copy_from_slice(&(length as u32).to_le_bytes());
        if self.pending.len() >= WRITE_BYTES { self.write_pending() } else { Ok(()) }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.write_pending()?;
        self.output.flush()
    }

    pub(crate) fn finish(mut self, end: &End) -> io::Result<W> {
        if self.compressor.is_some() {
            self.write_pending()?;
            self.compressor = None;
        }
        self.write(kind::END, end)?;
        self.flush()?;
        Ok(self.output)
    }

    fn write_pending(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        if let Some((compressor, compressed)) = &mut self.compressor {
            compressed.clear();
            compressed.reserve(zstd::zstd_safe::compress_bound(self.pending.len()));
            compressor.compress_to_buffer(&self.pending, compressed)?;
            self.pending.clear();
            let batch = Unit { kind: kind::BATCH, flags: ESSENTIAL, payload: compressed };
            batch.append_to(&mut self.pending);
        }
        let written = self.output.write_all(&self.pending);
        self.pending.clear();
        written
    }
}
