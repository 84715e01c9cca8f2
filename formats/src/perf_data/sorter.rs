//! Puts perf's records in time order, in bounded memory.
//!
//! perf copies each ring in turn, and marks the end of each such round. A record can be older than
//! any of the round before its own, but not than any of the round before that.

use std::collections::VecDeque;

pub(super) struct Sorter<T> {
    waiting: Vec<Entry<T>>,
    ready: VecDeque<Entry<T>>,
    /// The memory that all entries take, and how much they may.
    bytes: usize,
    budget: usize,
    latest_ns: u64,
    /// The latest time when the last round ended.
    round_ns: u64,
    /// The latest time that had to be released early.
    forced_ns: u64,
    late: u64,
}

struct Entry<T> {
    time_ns: u64,
    bytes: usize,
    item: T,
}

impl<T> Sorter<T> {
    pub(super) fn new(budget: usize) -> Self {
        let (waiting, ready) = (Vec::new(), VecDeque::new());
        Self { waiting, ready, bytes: 0, budget, latest_ns: 0, round_ns: 0, forced_ns: 0, late: 0 }
    }

    /// Adds an item that owns about `heap_bytes`. Items with equal times keep their order.
    pub(super) fn push(&mut self, time_ns: u64, heap_bytes: usize, item: T) {
        // The lists have room to spare, and sorting takes more.
        let bytes = heap_bytes + 2 * size_of::<Entry<T>>();
        self.late += u64::from((1..self.forced_ns).contains(&time_ns));
        self.latest_ns = self.latest_ns.max(time_ns);
        self.bytes += bytes;
        self.waiting.push(Entry { time_ns, bytes, item });
        if self.is_full() {
            self.release(|waiting| waiting.len().div_ceil(4));
            self.forced_ns = self.ready.back().map_or(0, |entry| entry.time_ns).max(self.forced_ns);
        }
    }

    pub(super) fn end_round(&mut self) {
        let safe_ns = std::mem::replace(&mut self.round_ns, self.latest_ns);
        self.release(|waiting| waiting.partition_point(|entry| entry.time_ns <= safe_ns));
    }

    pub(super) fn release_all(&mut self) {
        self.release(<[_]>::len);
    }

    /// The next item, with the memory that it takes.
    pub(super) fn pop(&mut self) -> Option<(T, usize)> {
        let entry = self.ready.pop_front()?;
        self.bytes -= entry.bytes;
        Some((entry.item, entry.bytes))
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes > self.budget
    }

    /// Whether a released item has a time. The records that perf makes up have none.
    pub(super) fn has_started(&self) -> bool {
        self.ready.back().is_some_and(|entry| entry.time_ns > 0)
    }

    /// The earliest time of any item that is here, or 0.
    pub(super) fn earliest_ns(&self) -> u64 {
        let times = self.ready.iter().chain(&self.waiting).map(|entry| entry.time_ns);
        times.filter(|&time_ns| time_ns > 0).min().unwrap_or(0)
    }

    pub(super) fn latest_ns(&self) -> u64 {
        self.latest_ns
    }

    /// How many items came after later ones had been released for lack of room.
    pub(super) fn late(&self) -> u64 {
        self.late
    }

    fn release(&mut self, count: impl FnOnce(&[Entry<T>]) -> usize) {
        self.waiting.sort_by_key(|entry| entry.time_ns);
        let count = count(&self.waiting);
        self.ready.extend(self.waiting.drain(..count));
    }
}
