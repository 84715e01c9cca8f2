//! What one row of waits stands for, and its sums.

use std::cmp::Reverse;

use perfpipe_formats::named::Reason;
use rustc_hash::FxHashMap;

use crate::table::{Cell, Column};
use crate::views::timing::Durations;

/// Where threads wait, what for, and who wakes them. Texts are numbered, and 0 is none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Site {
    pub(super) function: u32,
    pub(super) reason: Reason,
    pub(super) object: u32,
    /// The process, if the object is an address and so means nothing in another; otherwise 0.
    pub(super) process: u32,
    pub(super) waker: u32,
    /// A thread with nothing to do may wait like this. It would not for a mutex or a disk.
    pub(super) may_be_idle: bool,
}

/// The time that goes with each of some numbered texts.
#[derive(Clone, Default)]
pub(super) struct Texts(FxHashMap<u32, u64>);

impl Texts {
    pub(super) fn add(&mut self, text: u32, ns: u64) {
        if text != 0 {
            let sum = self.0.entry(text).or_default();
            *sum = sum.saturating_add(ns);
        }
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&text, &ns)| self.add(text, ns));
    }

    /// The texts, with the most time first.
    pub(super) fn ranked(&self) -> Vec<u32> {
        let mut texts: Vec<u32> = self.0.keys().copied().collect();
        texts.sort_by_key(|text| (Reverse(self.0[text]), *text));
        texts
    }

    pub(super) fn first(&self) -> u32 {
        self.ranked().first().copied().unwrap_or(0)
    }
}

#[derive(Clone, Default)]
pub(super) struct Figures {
    durations: Durations,
    /// The longest wait, and how long after the recording's start it began.
    longest: (u64, u64),
    pub(super) threads: Texts,
    pub(super) callers: Texts,
    pub(super) waker_functions: Texts,
}

impl Figures {
    pub(super) fn add(&mut self, ns: u64, at_ns: u64) {
        self.durations.add(ns);
        self.longest = self.longest.max((ns, at_ns));
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.durations.merge(&other.durations);
        self.longest = self.longest.max(other.longest);
        self.threads.merge(&other.threads);
        self.callers.merge(&other.callers);
        self.waker_functions.merge(&other.waker_functions);
    }

    pub(super) fn total_ns(&self) -> u64 {
        self.durations.total()
    }

    pub(super) fn columns() -> [Column; 5] {
        [
            Column::new("total_ns", "Total"),
            Column::new("count", "Waits"),
            Column::new("p99_ns", "99%").spare(),
            Column::new("max_ns", "Max"),
            Column::new("max_at_ns", "Max at").spare(),
        ]
    }

    pub(super) fn cells(&self) -> [Cell; 5] {
        let (durations, (most_ns, at_ns)) = (&self.durations, self.longest);
        [
            Cell::Duration(durations.total()),
            Cell::Count(durations.count()),
            Cell::Duration(durations.percentile(99)),
            Cell::Duration(most_ns),
            Cell::offset(at_ns),
        ]
    }
}
