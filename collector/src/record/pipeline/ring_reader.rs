//! Moves records from a ring to its queue, so that the kernel has room for more.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam_channel::Sender;
use perf_event_open_sys::bindings::{
    PERF_RECORD_COMM, PERF_RECORD_EXIT, PERF_RECORD_FORK, PERF_RECORD_LOST, PERF_RECORD_MMAP2,
};
use perfpipe_formats::kernel::{Head, Parsed, Parser};
use perfpipe_formats::raw::Record;

use super::{Backlog, Chunk, LossSigns, RingKind, WRITE_DELAY_NS};
use crate::embed::Prefetcher;
use crate::sys::ring::Ring;

/// Below the size at which the allocator maps fresh pages for each chunk.
const CHUNK_BYTES: usize = 120 << 10;
/// A shorter record has nothing worth cutting out.
const COMPACTED_FROM: usize = 512;
/// A side-band ring with less room than this may have dropped the record of an `exec`.
const SIDE_BAND_RECORD_BYTES: usize = 1024;
/// No switch or wake-up is longer, with the LOST record that may have to precede it.
const SWITCH_BYTES: usize = 192;

pub(crate) struct RingReader {
    pub(super) cpu: u32,
    pub(super) ring: Ring,
    pub(super) wakeup_fd: OwnedFd,
    pub(super) kind: RingKind,
    pub(super) parser: Arc<Parser>,
    pub(super) signs: Arc<LossSigns>,
    pub(super) chunks: Sender<Chunk>,
    /// All of the ring's records from before this time have been sent.
    pub(super) horizon_ns: Arc<AtomicU64>,
    /// Each time that the ring was found full: how many unread bytes precede the records that may
    /// have been dropped, and when there was room again.
    pub(super) full: VecDeque<(usize, u64)>,
    /// The backlog's exemptions at the last drain.
    pub(super) exemptions: u64,
}

impl RingReader {
    /// Sends what the ring holds, which includes every record from before `horizon_ns`. Gives
    /// `false` if a full queue stopped it, which it ignores in its `last` round.
    pub(super) fn drain(
        &mut self,
        horizon_ns: u64,
        backlog: &Arc<Backlog>,
        prefetcher: &Prefetcher,
        last: bool,
    ) -> bool {
        let (first, second) = self.ring.unread();
        let mut left = first.len() + second.len();
        let room = self.ring.capacity() - left;
        let longest = match self.kind {
            RingKind::Switches => SWITCH_BYTES,
            RingKind::Samples | RingKind::SideBand => u16::MAX.into(),
        };
        if room <= longest && self.kind != RingKind::Switches {
            self.signs.overflowed.store(true, Ordering::Relaxed);
        }
        // No record takes more than half of its ring.
        let mut is_full = room <= longest.min(left + 1024) && self.kind != RingKind::SideBand;
        let exemptions = backlog.exemptions.load(Ordering::Relaxed);
        let may_stall = std::mem::replace(&mut self.exemptions, exemptions) == exemptions && !last;
        while left > 0 {
            if may_stall && backlog.is_full_for(self.kind) {
                self.signs.stalled.store(true, Ordering::Relaxed);
                return false;
            }
            if std::mem::take(&mut is_full) {
                self.full.pop_back_if(|(bytes, _)| *bytes == left);
                self.full.push_back((left, horizon_ns + WRITE_DELAY_NS));
            }
            let limit = self.full.front().map_or(left, |&(bytes, _)| bytes);
            let (bytes, taken) = self.next_chunk(limit, prefetcher);
            self.ring.consume(taken);
            left -= taken;
            let mut chunk = Chunk::new(bytes, backlog);
            self.full.iter_mut().for_each(|(bytes, _)| *bytes -= taken);
            chunk.full_until_ns = self.full.pop_front_if(|(bytes, _)| *bytes == 0).map(|it| it.1);
            // Without a writer thread, the recording is about to end.
            let _ = self.chunks.send(chunk);
        }
        if let (Some(arguments), RingKind::SideBand) = (&prefetcher.arguments, self.kind) {
            // After the last round, no record is still to come.
            let horizon_ns = if last { u64::MAX } else { horizon_ns };
            arguments.drained(self.cpu, horizon_ns, room < SIDE_BAND_RECORD_BYTES);
        }
        self.horizon_ns.store(horizon_ns, Ordering::Release);
        true
    }

    /// A chunk from the first `limit` unread bytes, and how many of them went into it.
    fn next_chunk(&self, limit: usize, prefetcher: &Prefetcher) -> (Vec<u8>, usize) {
        let unread = self.ring.unread();
        let mut chunk = Vec::with_capacity(limit.min(CHUNK_BYTES));
        let mut taken = 0;
        while taken < limit {
            // Records are aligned, so a head never wraps. One that is no record voids the rest.
            let fits = |head: &Head| (Head::BYTES..=limit - taken).contains(&head.size.into());
            let head = Head::of(&part(unread, taken, Head::BYTES.min(limit - taken)));
            let Some(head) = head.filter(fits) else { return (chunk, limit) };
            if chunk.len() + usize::from(head.size) > CHUNK_BYTES {
                break;
            }
            let record = part(unread, taken, head.size.into());
            match head.kind {
                PERF_RECORD_LOST if self.kind != RingKind::Switches => {
                    self.signs.overflowed.store(true, Ordering::Relaxed);
                }
                PERF_RECORD_MMAP2 | PERF_RECORD_COMM | PERF_RECORD_FORK => {
                    self.prefetch(&record, prefetcher)
                }
                PERF_RECORD_EXIT if prefetcher.arguments.is_some() => {
                    self.prefetch(&record, prefetcher);
                }
                _ => {}
            }
            if record.len() < COMPACTED_FROM {
                chunk.extend_from_slice(&record);
            } else {
                self.parser.compact(&record, &mut chunk);
            }
            taken += record.len();
        }
        (chunk, taken)
    }

    fn prefetch(&self, record: &[u8], prefetcher: &Prefetcher) {
        let Ok(Some(Parsed { record, .. })) = self.parser.parse(record) else { return };
        prefetcher.scripts.see(&record);
        match (&record, &prefetcher.arguments) {
            (Record::Mapping(mapping), _) => prefetcher.prefetch(mapping),
            (record, Some(arguments)) => arguments.see(record),
            (_, None) => {}
        }
    }
}

/// `length` bytes from `start` of two slices that continue each other.
fn part<'a>((first, second): (&'a [u8], &'a [u8]), start: usize, length: usize) -> Cow<'a, [u8]> {
    let end = start + length;
    if end <= first.len() {
        Cow::Borrowed(&first[start..end])
    } else if start >= first.len() {
        Cow::Borrowed(&second[start - first.len()..end - first.len()])
    } else {
        Cow::Owned([&first[start..], &second[..end - first.len()]].concat())
    }
}
