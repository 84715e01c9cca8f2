//! Carries records from the kernel's rings to the stream.
//!
//! ```text
//! ring ─▶ RingReader ══▶ RingQueue ─▶ Sorter ─▶ Stages ─▶ Output
//!    drain threads          the writer thread, which alone waits for the reader
//! ```
//!
//! A pipe is written by one more thread, so that a reader's short delays do not hold up the stages.
//!
//! On a large machine, pools of threads parse the records for the sorter, and encode and compress
//! them for the output. The writer thread is left with putting them in order.
//!
//! Records cross the queue as the kernel's bytes, less the unused room of their stack copies. When
//! the queue is full, they stay in the rings, where the kernel counts whatever does not fit.

mod drain;
mod filter;
mod lookahead;
mod output;
mod pool;
#[cfg(test)]
mod replay;
mod ring_queue;
mod ring_reader;
mod sorter;
mod stages;
mod tally;
mod write_behind;
mod writer;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use perfpipe_formats::kernel::Parser;

use crate::sys::ring::Ring;
pub(super) use drain::Drains;
pub(super) use filter::RecordFilter;
pub(super) use ring_queue::{QueueUpdate, RingQueue};
pub(super) use ring_reader::RingReader;
pub(super) use sorter::Sorter;
pub(super) use stages::Stages;
pub use writer::Summary;
pub(super) use writer::{Ending, Message, Prelude, WriterThread};

/// Two seconds of the kernel's largest copies at the default rate, with some to spare.
const QUEUE_BYTES_PER_CPU: usize = 144 << 20;
const MOST_QUEUE_BYTES: usize = 1 << 30;
const QUEUE_BYTES_PER_OUTPUT_MIB: usize = 8 << 20;
const MOST_OUTPUT_MIB: usize = 32;
/// The kernel stamps a record and writes it without yielding the CPU, so only a hypervisor can
/// put more than this between the two.
const WRITE_DELAY_NS: u64 = 20_000_000;

/// Each stage has a thread for every so many CPUs.
const CPUS_PER_THREAD: usize = 16;

/// The size of each pool. One thread alone does the work more cheaply, for as long as it keeps up.
pub(super) fn helpers_for(cpus: usize) -> usize {
    if cpus > CPUS_PER_THREAD { cpus.div_ceil(CPUS_PER_THREAD) } else { 0 }
}

/// What a ring is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RingKind {
    Samples,
    SideBand,
    /// Context switches and wake-ups.
    Switches,
}

/// Joins the two ends of one ring's queue. `wakeup_fd` polls readable when the ring needs draining.
pub(super) fn channel(
    cpu: u32,
    ring: Ring,
    wakeup_fd: OwnedFd,
    kind: RingKind,
    parser: &Arc<Parser>,
    signs: &Arc<LossSigns>,
) -> (RingReader, RingQueue) {
    let (chunks, receiver) = crossbeam_channel::unbounded();
    let horizon_ns = Arc::new(AtomicU64::new(0));
    let queue = RingQueue::new(cpu, kind, Arc::clone(parser), receiver, Arc::clone(&horizon_ns));
    let (parser, signs) = (Arc::clone(parser), Arc::clone(signs));
    let (full, exemptions) = Default::default();
    (
        RingReader {
            cpu,
            ring,
            wakeup_fd,
            kind,
            parser,
            signs,
            chunks,
            horizon_ns,
            full,
            exemptions,
        },
        queue,
    )
}

/// The bytes that have left the rings and have not been written yet.
pub(super) struct Backlog {
    bytes: AtomicUsize,
    limit: usize,
    /// How often the rings have been asked to empty themselves in spite of the limit.
    exemptions: AtomicU64,
}

impl Backlog {
    pub(super) fn new(limit: Option<usize>, cpus: usize) -> Arc<Self> {
        let limit = limit.unwrap_or((cpus * QUEUE_BYTES_PER_CPU).min(MOST_QUEUE_BYTES));
        Arc::new(Self { bytes: AtomicUsize::new(0), limit, exemptions: AtomicU64::new(0) })
    }

    /// How much of the finished stream may wait for a pipe's reader, on top of the limit.
    fn output_bytes(&self) -> usize {
        (self.limit / QUEUE_BYTES_PER_OUTPUT_MIB).min(MOST_OUTPUT_MIB) << 20
    }

    /// A lost mapping costs the names of many samples, and a lost switch the state of every thread,
    /// so their rings may go further.
    fn is_full_for(&self, kind: RingKind) -> bool {
        let spare = match kind {
            RingKind::Samples => 0,
            RingKind::Switches => self.limit / 8 + (2 << 20),
            RingKind::SideBand => self.limit / 4 + (4 << 20),
        };
        self.bytes.load(Relaxed) >= self.limit.saturating_add(spare)
    }
}

/// Whole records from one ring. They count towards the backlog for as long as they exist.
struct Chunk {
    bytes: Vec<u8>,
    /// The ring was full from the last of these records until this time.
    full_until_ns: Option<u64>,
    backlog: Arc<Backlog>,
}

impl Chunk {
    fn new(mut bytes: Vec<u8>, backlog: &Arc<Backlog>) -> Self {
        crate::trim::trim(&mut bytes);
        backlog.bytes.fetch_add(bytes.len(), Relaxed);
        Self { bytes, full_until_ns: None, backlog: Arc::clone(backlog) }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.backlog.bytes.fetch_sub(self.bytes.len(), Relaxed);
    }
}

/// What a CPU's ring readers have seen that calls for reading its counters of lost records.
#[derive(Default)]
pub(super) struct LossSigns {
    /// A ring has reported loss, or has been too full for the largest record.
    overflowed: AtomicBool,
    /// A full queue has left records in a ring.
    stalled: AtomicBool,
}

impl LossSigns {
    /// `None` if there were no signs; otherwise, whether the queue has been full.
    pub(super) fn take(&self) -> Option<bool> {
        let (overflowed, stalled) =
            (self.overflowed.swap(false, Relaxed), self.stalled.swap(false, Relaxed));
        (overflowed || stalled).then_some(stalled)
    }
}
