//! Address ranges that may overlap, each with a value.

use std::ops::Range;

/// Ranges in one list. Entries can share a range list, so a small file could describe billions.
const RANGES: usize = 1 << 22;

pub(super) struct Interval<T> {
    pub(super) range: Range<u64>,
    pub(super) value: T,
    /// The highest end among this interval and those before it, which tells a search when to stop.
    reach: u64,
}

/// Gathers ranges in any order.
pub(super) struct Unsorted<T>(Vec<Interval<T>>);

pub(super) struct Intervals<T>(Vec<Interval<T>>);

impl<T> Unsorted<T> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds `range`, unless it is empty or is at 0, where linkers put the code that they drop.
    pub(super) fn add(&mut self, range: Range<u64>, value: T) {
        if range.start != 0 && !range.is_empty() && self.0.len() < RANGES {
            self.0.push(Interval { range, value, reach: 0 });
        }
    }

    /// Adds each of `ranges`, and tells whether any was kept.
    pub(super) fn add_all<R: gimli::Reader>(
        &mut self,
        ranges: gimli::RangeIter<R>,
        value: T,
    ) -> gimli::Result<bool>
    where
        T: Copy,
    {
        let before = self.0.len();
        for range in ranges.take(RANGES - before) {
            let range = range?;
            self.add(range.begin..range.end, value);
        }
        Ok(self.0.len() > before)
    }

    pub(super) fn sort(mut self) -> Intervals<T> {
        self.0.sort_by_key(|interval| interval.range.start);
        let mut reach = 0;
        for interval in &mut self.0 {
            reach = interval.range.end.max(reach);
            interval.reach = reach;
        }
        self.0.shrink_to_fit();
        Intervals(self.0)
    }
}

impl<T> Intervals<T> {
    /// The intervals that hold `address`, the one that starts last first.
    pub(super) fn covering(&self, address: u64) -> impl Iterator<Item = &Interval<T>> {
        let started = &self.0[..self.0.partition_point(|it| it.range.start <= address)];
        let near = started.iter().rev().take_while(move |it| it.reach > address);
        near.filter(move |it| it.range.end > address)
    }
}
