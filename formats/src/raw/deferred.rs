//! A stack copy that is left in its file, for whichever thread will unwind it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use super::{Region, Sample};

/// Where a sample's stack copy lies in a file. See [`Source::take_deferred`](super::Source).
#[derive(Clone, Debug)]
pub struct DeferredStack {
    pub(crate) file: Arc<File>,
    pub(crate) position: u64,
    pub(crate) address: u64,
    pub(crate) length: usize,
}

impl DeferredStack {
    /// Gives `sample` its copy. That lies in `room`, which starts empty, and whose memory serves
    /// the next call too if the copy is dropped by then.
    pub fn fetch(&self, sample: &mut Sample, room: &mut Bytes) -> io::Result<()> {
        let mut memory = std::mem::take(room).try_into_mut().unwrap_or_default();
        if memory.len() < self.length {
            memory = BytesMut::zeroed(self.length);
        }
        self.file.read_exact_at(&mut memory[..self.length], self.position)?;
        *room = memory.freeze();
        sample.stack = vec![Region { address: self.address, bytes: room.slice(..self.length) }];
        Ok(())
    }
}
