//! A window on the bytes of perf.data, wherever they come from. In a file it can jump.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use zstd::stream::raw::{Decoder, Operation};

/// Several of the longest records, and little enough to stay in the processor's cache.
const WINDOW_BYTES: usize = 256 << 10;

/// What is read after a jump: the end of one sample and the fields of the next.
const GLANCE_BYTES: usize = 1536;

pub(super) struct Input {
    origin: Origin,
    window: Box<[u8]>,
    /// The bytes of `window` that have been read and not yet skipped.
    filled: Range<usize>,
    /// How much the next read asks for. It doubles while reading goes straight on.
    stride: usize,
}

enum Origin {
    /// A file, and the part of it that is not yet in the window.
    File(Arc<File>, Range<u64>),
    Pipe(Box<dyn Read + Send>),
    /// One zstd stream that arrives in pieces, with the rest of the latest piece.
    Packed(Decoder<'static>, Vec<u8>, usize),
}

impl Input {
    fn new(origin: Origin) -> Self {
        Self { origin, window: vec![0; WINDOW_BYTES].into(), filled: 0..0, stride: WINDOW_BYTES }
    }

    pub(super) fn file(file: File) -> Self {
        Self::new(Origin::File(Arc::new(file), 0..u64::MAX))
    }

    pub(super) fn pipe(pipe: impl Read + Send + 'static) -> Self {
        Self::new(Origin::Pipe(Box::new(pipe)))
    }

    /// An input that has what [`Input::feed`] gives it, decompressed.
    pub(super) fn packed() -> io::Result<Self> {
        Ok(Self::new(Origin::Packed(Decoder::new()?, Vec::new(), 0)))
    }

    /// Adds compressed bytes. The earlier ones must have been used up.
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        if let Origin::Packed(_, piece, used) = &mut self.origin {
            bytes.clone_into(piece);
            *used = 0;
        }
    }

    pub(super) fn as_file(&self) -> Option<&Arc<File>> {
        if let Origin::File(file, _) = &self.origin { Some(file) } else { None }
    }

    /// The same bytes as a file, which is a temporary one for a pipe.
    pub(super) fn into_file(self) -> io::Result<Self> {
        let Origin::Pipe(mut pipe) = self.origin else { return Ok(self) };
        let mut file = tempfile::tempfile()?;
        file.write_all(&self.window[self.filled])?;
        io::copy(&mut pipe, &mut file)?;
        Ok(Self::file(file))
    }

    /// Goes on with only this part of the file.
    pub(super) fn confine(&mut self, part: Range<u64>) {
        if let Origin::File(_, unread) = &mut self.origin {
            (*unread, self.filled) = (part, 0..0);
        }
    }

    /// The offset of the next byte, if this is a file.
    pub(super) fn position(&self) -> Option<u64> {
        let Origin::File(_, unread) = &self.origin else { return None };
        Some(unread.start - self.filled.len() as u64)
    }

    /// The next `length` bytes, or all that there are. `length` must fit the window.
    pub(super) fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        if self.filled.len() < length {
            self.window.copy_within(self.filled.clone(), 0);
            self.filled = 0..self.filled.len();
            while self.filled.end < length {
                let end = WINDOW_BYTES.min(length.max(self.filled.end + self.stride));
                self.stride = WINDOW_BYTES.min(2 * self.stride);
                match self.origin.read(&mut self.window[self.filled.end..end]) {
                    Ok(0) => break,
                    Ok(count) => self.filled.end += count,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(&self.window[self.filled.start..][..length.min(self.filled.len())])
    }

    /// Goes past `length` bytes.
    pub(super) fn skip(&mut self, length: u64) -> io::Result<()> {
        let in_window = length.min(self.filled.len() as u64);
        self.filled.start += in_window as usize;
        match length - in_window {
            0 => Ok(()),
            beyond => self.jump(beyond),
        }
    }

    /// Takes the next `length` bytes, however many they are.
    pub(super) fn take(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let piece = self.peek(WINDOW_BYTES.min(length - bytes.len()))?;
            if piece.is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            bytes.extend_from_slice(piece);
            self.filled.start += piece.len();
        }
        Ok(bytes)
    }

    fn jump(&mut self, length: u64) -> io::Result<()> {
        let is_within = if let Origin::File(_, unread) = &mut self.origin {
            self.stride = GLANCE_BYTES;
            unread.start = unread.start.saturating_add(length);
            unread.start <= unread.end
        } else {
            io::copy(&mut (&mut self.origin).take(length), &mut io::sink())? == length
        };
        if is_within { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

impl Read for Origin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file, unread) => {
                let length = unread.end.saturating_sub(unread.start).min(buffer.len() as u64);
                let count = file.read_at(&mut buffer[..length as usize], unread.start)?;
                unread.start += count as u64;
                Ok(count)
            }
            Self::Pipe(pipe) => pipe.read(buffer),
            Self::Packed(decoder, piece, used) => loop {
                let status = decoder.run_on_buffers(&piece[*used..], buffer)?;
                *used += status.bytes_read;
                if status.bytes_written > 0 || status.bytes_read == 0 {
                    return Ok(status.bytes_written);
                }
            },
        }
    }
}
