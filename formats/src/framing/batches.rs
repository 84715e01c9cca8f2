//! Decompresses batches. When several are at hand, another thread works ahead of the reader.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use zstd::bulk::Decompressor;

use super::Damage;
use crate::limits::RECORD_BYTES;

/// How much may lie decompressed ahead of the reader.
const AHEAD_BYTES: usize = 2 << 20;

/// Compressed bytes, and memory for the result.
type Job = (Vec<u8>, Vec<u8>);
type Outcome = Result<Vec<u8>, Damage>;

#[derive(Default)]
pub(super) struct Batches {
    decompressor: Option<Decompressor<'static>>,
    helper: Option<(Sender<Job>, Receiver<Outcome>)>,
    /// The stated sizes of the batches that the helper has been given, in their order.
    given: VecDeque<usize>,
    spare: Vec<u8>,
}

impl Batches {
    /// Replaces `records` with those of `batch`. `following` are the batches that come right after
    /// it, and that are opened next unless [`Batches::start_afresh`] is called.
    pub(super) fn open<'a>(
        &mut self,
        batch: &[u8],
        following: impl Iterator<Item = &'a [u8]>,
        records: &mut Vec<u8>,
    ) -> Result<(), Damage> {
        let is_given = self.given.pop_front().is_some();
        for batch in following.skip(self.given.len()) {
            if self.give(batch).is_none() {
                break;
            }
        }
        match self.helper.as_ref().filter(|_| is_given).and_then(|(_, done)| done.recv().ok()) {
            Some(outcome) => outcome.map(|done| self.spare = std::mem::replace(records, done)),
            None => decompress(&mut self.decompressor, batch, records),
        }
    }

    pub(super) fn start_afresh(&mut self) {
        (self.helper, self.given) = Default::default();
    }

    fn give(&mut self, batch: &[u8]) -> Option<()> {
        let room = AHEAD_BYTES - self.given.iter().sum::<usize>();
        // Small batches are those of a live pipe, and not worth waking a thread.
        let size = stated_size(batch).filter(|size| (AHEAD_BYTES / 64..=room).contains(size))?;
        if self.helper.is_none() {
            let ((jobs, queue), (finished, done)) = (channel::<Job>(), channel());
            let work = move || {
                let mut decompressor = None;
                for (batch, mut records) in queue {
                    let outcome = decompress(&mut decompressor, &batch, &mut records);
                    let _ = finished.send(outcome.map(|()| records));
                }
            };
            thread::Builder::new().name("decompress".to_owned()).spawn(work).ok()?;
            self.helper = Some((jobs, done));
        }
        self.helper.as_ref()?.0.send((batch.to_vec(), std::mem::take(&mut self.spare))).ok()?;
        self.given.push_back(size);
        Some(())
    }
}

fn stated_size(batch: &[u8]) -> Option<usize> {
    let size = zstd::zstd_safe::get_frame_content_size(batch).ok()??;
    (size <= RECORD_BYTES as u64).then_some(size as usize)
}

fn decompress(
    decompressor: &mut Option<Decompressor<'static>>,
    batch: &[u8],
    records: &mut Vec<u8>,
) -> Result<(), Damage> {
    let size = stated_size(batch)
        .ok_or_else(|| Damage::new("a batch states no size, or one over the limit"))?;
    let decompressor = match decompressor {
        Some(decompressor) => decompressor,
        empty => empty.insert(Decompressor::new()?),
    };
    records.clear();
    records.reserve(size);
    match decompressor.decompress_to_buffer(batch, records) {
        Ok(_) => Ok(()),
        Err(error) => Err(Damage::new(format!("a batch is damaged ({error})"))),
    }
}
