//! Has a pool parse the records of a ring ahead of the sorter.
//!
//! The queue travels to the pool and back with each run of records. Only while it is here can it be
//! found empty, so the sorter's reasoning about horizons holds as if there were no pool.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use perfpipe_formats::kernel::Parsed;
use perfpipe_formats::raw::Record;

use super::RingQueue;
use super::pool::{Pool, Promise};
use super::ring_queue::Entry;

/// A run ends with the record that takes it past this size. Each ring has up to two in memory.
const RUN_BYTES: usize = 256 << 10;
const RECORD_BYTES: usize = 1024;

/// Records in their order, and whether more may have arrived after them.
type Run = (Vec<Entry>, bool);

pub(super) struct Lookahead {
    pub(super) cpu: u32,
    horizon_ns: Arc<AtomicU64>,
    parsed: std::vec::IntoIter<Entry>,
    /// One of these two is present.
    queue: Option<Box<RingQueue>>,
    job: Option<Promise<(Box<RingQueue>, Run)>>,
}

impl Lookahead {
    pub(super) fn new(queue: RingQueue) -> Self {
        let (cpu, horizon_ns) = (queue.cpu, Arc::clone(&queue.horizon_ns));
        Self { cpu, horizon_ns, parsed: Default::default(), queue: Some(queue.into()), job: None }
    }

    /// Every record from before this time is to be had from [`Self::next`], or has been.
    pub(super) fn horizon_ns(&self) -> u64 {
        if self.closed().is_some() { u64::MAX } else { self.horizon_ns.load(Ordering::Acquire) }
    }

    /// The queue, if its ring reader has gone and nothing is left.
    pub(super) fn closed(&self) -> Option<&RingQueue> {
        self.queue.as_deref().filter(|queue| queue.is_closed() && self.parsed.len() == 0)
    }

    /// The next record, if one has arrived.
    pub(super) fn next(&mut self, pool: Option<&Pool<()>>) -> io::Result<Option<Entry>> {
        if let Some(job) = self.job.take_if(|_| self.parsed.len() == 0) {
            let (queue, (parsed, has_more)) = job.wait()?;
            (self.queue, self.parsed) = (Some(queue), parsed.into_iter());
            self.send_away(pool.filter(|_| has_more));
        }
        if let Some(parsed) = self.parsed.next() {
            return Ok(Some(parsed));
        }
        let parsed = self.queue.as_mut().and_then(|queue| queue.next());
        self.send_away(pool.filter(|_| parsed.is_some()));
        Ok(parsed)
    }

    fn send_away(&mut self, pool: Option<&Pool<()>>) {
        if let Some(pool) = pool
            && let Some(mut queue) = self.queue.take()
        {
            self.job = Some(pool.run(move |()| {
                let run = parse_run(&mut queue);
                (queue, run)
            }));
        }
    }
}

fn parse_run(queue: &mut RingQueue) -> Run {
    let (mut run, mut bytes) = (Vec::new(), 0);
    while bytes < RUN_BYTES {
        let Some(entry) = queue.next() else { return (run, false) };
        let stack = match &entry {
            Entry::Record(Parsed { record: Record::Sample(sample), .. }, _) => &sample.stack,
            Entry::Record(..) => &[][..],
            Entry::Copied(copied) => copied.stack(),
        };
        bytes += RECORD_BYTES + stack.iter().map(|region| region.bytes.len()).sum::<usize>();
        run.push(entry);
    }
    (run, true)
}
