//! Sends what is added to a file, and starts again when the file is rewritten.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::SystemTime;

use perfpipe_binary::PathFd;
use perfpipe_formats::raw::{JitData, JitFormat, Record};

use crate::Clock;
use crate::embed::emit::{Emit, notice};
use crate::embed::file_time::TICK_NS;

const PIECE_BYTES: u64 = 256 << 10;
const MOST_BYTES: u64 = 1 << 30;

/// How much of the end of what was sent is remembered, to notice a rewrite.
const REMEMBERED_BYTES: usize = 256;

/// How to tell, on the clock of the records, by when a file had been written.
#[derive(Clone, Copy)]
pub(super) enum Timebase {
    Live(Clock),
    /// With what to add to the time of a record to get the time since 1970, if that is known.
    Recorded(Option<u64>),
}

impl Timebase {
    fn written_by_ns(self, modified: SystemTime) -> u64 {
        let since_1970 = modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let latest_ns = (since_1970.as_nanos() as u64).saturating_add(TICK_NS);
        match self {
            Self::Live(clock) => clock.now_ns(),
            Self::Recorded(Some(offset_ns)) => latest_ns.saturating_sub(offset_ns),
            Self::Recorded(None) => u64::MAX,
        }
    }
}

/// It keeps no file open, since closing one can hang.
pub(in crate::embed) struct Tail {
    file: PathFd,
    format: JitFormat,
    opened_as: Metadata,
    /// The file's size and time at the last look.
    seen: Option<(u64, SystemTime)>,
    offset: u64,
    /// The bytes that precede `offset`.
    last_bytes: Vec<u8>,
}

impl Tail {
    pub(in crate::embed) fn new(file: &File, format: JitFormat) -> io::Result<Self> {
        let (opened_as, file) = (file.metadata()?, PathFd::of(file)?);
        Ok(Self { file, format, opened_as, seen: None, offset: 0, last_bytes: Vec::new() })
    }

    pub(super) fn is_same_file(&self, other: &Self) -> bool {
        self.is(&other.opened_as)
    }

    /// Whether `other` describes this very file.
    pub(super) fn is(&self, other: &Metadata) -> bool {
        (self.opened_as.dev(), self.opened_as.ino()) == (other.dev(), other.ino())
    }

    pub(super) fn owner(&self) -> u32 {
        self.opened_as.uid()
    }

    /// Sends the bytes that are new since the last call.
    pub(super) fn send(&mut self, pid: u32, timebase: Timebase, emit: Emit<'_>) -> io::Result<()> {
        let now = self.file.metadata().and_then(|now| Ok((now.len(), now.modified()?))).ok();
        let before = std::mem::replace(&mut self.seen, now);
        let Some((size, modified)) = now.filter(|_| now != before) else { return Ok(()) };
        if size > MOST_BYTES && before.is_none_or(|(size, _)| size <= MOST_BYTES) {
            let text = format!("only the first 1 GiB of JIT names of process {pid} is used");
            notice(text, emit)?;
        }
        let written_by_ns = timebase.written_by_ns(modified);
        let Ok(file) = self.file.open() else { return Ok(()) };
        let remembered = self.last_bytes.len() as u64;
        if read(&file, self.offset - remembered, remembered) != self.last_bytes {
            (self.offset, self.last_bytes) = (0, Vec::new());
        }
        loop {
            let left = size.min(MOST_BYTES).saturating_sub(self.offset);
            let bytes = read(&file, self.offset, left.min(PIECE_BYTES));
            if bytes.is_empty() {
                return Ok(());
            }
            let (format, offset) = (self.format.into(), self.offset);
            self.offset += bytes.len() as u64;
            self.last_bytes.extend(&bytes[bytes.len().saturating_sub(REMEMBERED_BYTES)..]);
            self.last_bytes.drain(..self.last_bytes.len().saturating_sub(REMEMBERED_BYTES));
            let bytes = bytes.into();
            emit(Record::JitData(JitData { pid, format, offset, bytes, written_by_ns }))?;
        }
    }
}

/// As many of the bytes as can be read.
fn read(file: &File, offset: u64, length: u64) -> Vec<u8> {
    let mut bytes = vec![0; length as usize];
    let filled = file.read_at(&mut bytes, offset).unwrap_or(0);
    bytes.truncate(filled);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn additions_are_sent_once_and_a_rewrite_starts_anew() {
        let file = tempfile::tempfile().unwrap();
        let mut tail = Tail::new(&file, JitFormat::PerfMap).unwrap();
        let mut after_writing = |offset, text: &str| {
            file.write_all_at(text.as_bytes(), offset).unwrap();
            let mut sent = Vec::new();
            let mut emit = |record| {
                let Record::JitData(data) = record else { panic!("{record:?}") };
                sent.push(format!("{}:{}", data.offset, str::from_utf8(&data.bytes).unwrap()));
                Ok(())
            };
            tail.send(1, Timebase::Recorded(None), &mut emit).unwrap();
            sent.concat()
        };
        assert_eq!(after_writing(0, "one"), "0:one");
        assert_eq!(after_writing(3, ""), "");
        assert_eq!(after_writing(3, " two"), "3: two");
        assert_eq!(after_writing(0, "three, four"), "0:three, four");
    }
}
