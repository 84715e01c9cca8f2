//! Merges the lanes into one series in time order.
//!
//! Each lane is in order by itself, and has a horizon: a time before which it has no more records
//! to come. A record is safe to release once it is no later than the horizon of every lane.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use perfpipe_formats::kernel::Parsed;

use super::Lane;

#[derive(Default)]
pub(crate) struct Sorter {
    /// Each lane, with the record at its front.
    lanes: Vec<(Lane, Option<Parsed>)>,
    /// The malformed records of lanes that have closed.
    malformed: u64,
}

impl Sorter {
    pub(crate) fn add(&mut self, lane: Lane) {
        self.lanes.push((lane, None));
    }

    pub(super) fn horizon_ns(&self) -> u64 {
        self.lanes.iter().map(|(lane, _)| lane.horizon_ns()).min().unwrap_or(u64::MAX)
    }

    /// Gives `emit` the earliest record and its CPU, for as long as `allows` accepts its time.
    pub(super) fn release(
        &mut self,
        allows: impl Fn(u64) -> bool,
        mut emit: impl FnMut(Parsed, u32) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut fronts = BinaryHeap::with_capacity(self.lanes.len());
        for (index, (lane, front)) in self.lanes.iter_mut().enumerate() {
            *front = front.take().or_else(|| lane.next());
            fronts.extend(front.as_ref().map(|front| Reverse((front.time_ns, index))));
        }
        while let Some(Reverse((_, index))) = fronts.pop().filter(|front| allows(front.0.0)) {
            let (lane, front) = &mut self.lanes[index];
            if let Some(parsed) = std::mem::replace(front, lane.next()) {
                emit(parsed, lane.cpu)?;
            }
            fronts.extend(front.as_ref().map(|front| Reverse((front.time_ns, index))));
        }
        let closed = self.lanes.extract_if(.., |(lane, front)| lane.is_closed() && front.is_none());
        self.malformed += closed.map(|(lane, _)| lane.malformed).sum::<u64>();
        Ok(())
    }

    /// How many records could not be parsed, once all lanes have closed.
    pub(super) fn malformed(&self) -> u64 {
        self.malformed
    }
}
