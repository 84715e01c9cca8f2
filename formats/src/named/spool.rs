//! Holds records back, on disk once they are many, until the names of their frames are final.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

const IN_MEMORY_BYTES: usize = 8 << 20;

/// Records on their way in.
pub(super) struct Spool(BufWriter<SpooledTempFile>);

impl Spool {
    pub(super) fn new() -> Self {
        Self(BufWriter::new(SpooledTempFile::new(IN_MEMORY_BYTES)))
    }

    pub(super) fn push(&mut self, kind: u8, payload: &[u8]) -> io::Result<()> {
        self.0.write_all(&[kind])?;
        self.0.write_all(&(payload.len() as u32).to_le_bytes())?;
        self.0.write_all(payload)
    }

    pub(super) fn replay(self) -> io::Result<Replay> {
        let mut file = self.0.into_inner()?;
        file.rewind()?;
        Ok(Replay { file: BufReader::new(file), payload: Vec::new() })
    }
}

/// The same records on their way out.
pub(super) struct Replay {
    file: BufReader<SpooledTempFile>,
    payload: Vec<u8>,
}

impl Replay {
    pub(super) fn next(&mut self) -> io::Result<Option<(u8, &[u8])>> {
        let (mut kind, mut length) = ([0], [0; 4]);
        if self.file.read(&mut kind)? == 0 {
            return Ok(None);
        }
        self.file.read_exact(&mut length)?;
        self.payload.resize(u32::from_le_bytes(length) as usize, 0);
        self.file.read_exact(&mut self.payload)?;
        Ok(Some((kind[0], &self.payload)))
    }
}
