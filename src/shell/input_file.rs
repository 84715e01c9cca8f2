//! One open input, decompressed if it is gzip or zstd.

use std::collections::BTreeSet;
use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use perfpipe_formats::{Compression, InputKind};

/// The device and inode of each of this process's inputs, which no output may replace.
static INODES: Mutex<BTreeSet<(u64, u64)>> = Mutex::new(BTreeSet::new());

fn inodes() -> MutexGuard<'static, BTreeSet<(u64, u64)>> {
    INODES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn remember(input: &Metadata) {
    inodes().insert((input.dev(), input.ino()));
}

pub(super) fn is_input(file: &Metadata) -> bool {
    inodes().contains(&(file.dev(), file.ino()))
}

/// One open input. It is not buffered.
pub struct Input {
    /// Its name for messages.
    pub name: String,
    /// What its first bytes say that it is.
    pub kind: InputKind,
    file: Arc<File>,
    is_compressed: bool,
    bytes: Box<dyn Read + Send>,
}

impl Input {
    /// Opens `path`, or stdin for `-`, and waits for the first bytes. No output may then replace it.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let input = Self::peek(path)?;
        input.file.metadata().iter().for_each(remember);
        Ok(input)
    }

    /// The same for a file that is only looked at.
    pub fn peek(path: &Path) -> anyhow::Result<Self> {
        let (name, file) = (name(path), Arc::new(open(path)?));
        let (mut bytes, mut prefix): (Box<dyn Read + Send>, _) =
            (Box::new(Arc::clone(&file)), Vec::new());
        read_prefix(&mut bytes, &mut prefix).with_context(|| format!("cannot read {name}"))?;
        let compression = Compression::of(&prefix);
        if let Some(compression) = compression {
            bytes =
                compression.decoder(io::Cursor::new(std::mem::take(&mut prefix)).chain(bytes))?;
            // Whoever reads on meets the same error, after the bytes that came before it.
            if let Err(error) = read_prefix(&mut bytes, &mut prefix) {
                bytes = Box::new(Failing(error));
            }
        }
        let kind = Some(InputKind::of(&prefix))
            .filter(|&it| it != InputKind::Empty || compression.is_none());
        let (kind, bytes) =
            (kind.unwrap_or(InputKind::Other), Box::new(io::Cursor::new(prefix).chain(bytes)));
        Ok(Self { name, kind, file, is_compressed: compression.is_some(), bytes })
    }

    /// The file itself, if it is a regular one that is not compressed, and so can be read at any
    /// offset.
    pub fn regular_file(&self) -> Option<&File> {
        let is_regular = self.file.metadata().is_ok_and(|metadata| metadata.is_file());
        (is_regular && !self.is_compressed).then_some(&self.file)
    }

    /// Whether one of the tools is still writing it.
    pub fn is_being_written(&self) -> bool {
        matches!(self.file.try_lock_shared(), Err(TryLockError::WouldBlock))
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}

struct Failing(io::Error);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::new(self.0.kind(), self.0.to_string()))
    }
}

fn read_prefix(bytes: &mut impl Read, prefix: &mut Vec<u8>) -> io::Result<usize> {
    bytes.take(InputKind::PREFIX_BYTES as u64).read_to_end(prefix)
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub(super) fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

pub(super) fn open(path: &Path) -> anyhow::Result<File> {
    let file = if is_stdin(path) {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::open(path)
    };
    file.with_context(|| format!("cannot read {}", name(path)))
}
