//! Merges the queues into one series in time order.
//!
//! Each queue is in order by itself, and has a horizon: a time before which it has no more records
//! to come. A record is safe to release once it is no later than the horizon of every queue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use perfpipe_formats::kernel::Parsed;

use super::RingQueue;

#[derive(Default)]
pub(crate) struct Sorter {
    /// Each queue, with the record at its front.
    queues: Vec<(RingQueue, Option<Parsed>)>,
    /// The malformed records of queues that have closed.
    malformed: u64,
}

impl Sorter {
    pub(crate) fn add(&mut self, queue: RingQueue) {
        self.queues.push((queue, None));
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
        let mut fronts = BinaryHeap::with_capacity(self.queues.len());
        for (index, (queue, front)) in self.queues.iter_mut().enumerate() {
            *front = front.take().or_else(|| queue.next());
            fronts.extend(front.as_ref().map(|front| Reverse((front.time_ns, index))));
        }
        while let Some(Reverse((_, index))) = fronts.pop().filter(|front| allows(front.0.0)) {
            let (queue, front) = &mut self.queues[index];
            if let Some(parsed) = std::mem::replace(front, queue.next()) {
                emit(parsed, queue.cpu)?;
            }
            fronts.extend(front.as_ref().map(|front| Reverse((front.time_ns, index))));
        }
        let closed =
            self.queues.extract_if(.., |(queue, front)| queue.is_closed() && front.is_none());
        self.malformed += closed.map(|(queue, _)| queue.malformed).sum::<u64>();
        Ok(())
    }

    /// How many records could not be parsed, once all queues have closed.
    pub(super) fn malformed(&self) -> u64 {
        self.malformed
    }
}
