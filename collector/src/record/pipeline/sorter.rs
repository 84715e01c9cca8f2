//! Merges the queues into one series in time order.
//!
//! Each queue is in order by itself, and has a horizon: a time before which it has no more records
//! to come. A record is safe to release once it is no later than the horizon of every queue.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::io;

use perfpipe_formats::kernel::Parsed;
use perfpipe_formats::raw::Record;

use super::RingQueue;
use super::lookahead::Lookahead;
use super::pool::Pool;
use super::ring_queue::Entry;
use crate::capture::Copies;

pub(crate) struct Sorter {
    /// Each queue, with the entry at its front.
    queues: Vec<(Lookahead, Option<Entry>)>,
    /// The copies for probes.
    copies: Copies,
    pool: Option<Pool<()>>,
    /// The malformed records of queues that have closed.
    malformed: u64,
}

impl Sorter {
    /// This many other `threads` parse the records.
    pub(crate) fn new(threads: usize) -> io::Result<Self> {
        Ok(Self {
            queues: Vec::new(),
            copies: Copies::default(),
            pool: Pool::start("parse", threads, || Ok(()))?,
            malformed: 0,
        })
    }

    pub(crate) fn add(&mut self, queue: RingQueue) {
        self.queues.push((Lookahead::new(queue), None));
    }

    pub(super) fn horizon_ns(&self) -> u64 {
        self.queues.iter().map(|(queue, _)| queue.horizon_ns()).min().unwrap_or(u64::MAX)
    }

    /// Gives `emit` the earliest record and its CPU, for as long as `allows` accepts its time.
    pub(super) fn release(
        &mut self,
        allows: impl Fn(u64) -> bool,
        mut emit: impl FnMut(Parsed, u32) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut fronts, pool) = (BinaryHeap::with_capacity(self.queues.len()), self.pool.as_ref());
        for (index, (queue, front)) in self.queues.iter_mut().enumerate() {
            if front.is_none() {
                *front = queue.next(pool)?;
            }
            fronts.extend(front.as_ref().map(|front| Reverse((front.time_ns(), index))));
        }
        while let Some(mut earliest) = fronts.peek_mut().filter(|front| allows(front.0.0)) {
            let (queue, front) = &mut self.queues[earliest.0.1];
            match std::mem::replace(front, queue.next(pool)?) {
                Some(Entry::Record(mut parsed, wanted)) => {
                    if let Record::Sample(sample) = &mut parsed.record {
                        self.copies.complete(sample, wanted);
                    }
                    emit(parsed, queue.cpu)?;
                }
                Some(Entry::Copied(copied)) => self.copies.replace(copied),
                None => {}
            }
            match front {
                Some(front) => earliest.0.0 = front.time_ns(),
                None => _ = PeekMut::pop(earliest),
            }
        }
        self.queues.retain(|(queue, front)| {
            let closed = queue.closed().filter(|_| front.is_none());
            self.malformed += closed.map_or(0, |queue| queue.malformed);
            closed.is_none()
        });
        Ok(())
    }

    /// How many records could not be parsed, once all queues have closed.
    pub(super) fn malformed(&self) -> u64 {
        self.malformed
    }
}
