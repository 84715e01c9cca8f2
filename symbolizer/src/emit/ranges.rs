//! Values over ranges of addresses, where a new range replaces those that it overlaps.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone)]
pub(super) struct Ranges<T>(BTreeMap<u64, (u64, T)>);

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Ranges<T> {
    /// The value at `address`, and where its range starts.
    pub(super) fn get(&self, address: u64) -> Option<(u64, &T)> {
        let (&start, (end, value)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some((start, value))
    }

    /// Removes whole every range that overlaps `range`, and returns the span of all of them and it.
    pub(super) fn clear(&mut self, range: Range<u64>) -> Range<u64> {
        let mut span = range.clone();
        while let Some((&start, &(end, _))) = self.0.range(..range.end).next_back()
            && end > range.start
        {
            self.0.remove(&start);
            span = span.start.min(start)..span.end.max(end);
        }
        span
    }

    /// Adds a range that overlaps no other.
    pub(super) fn insert(&mut self, range: Range<u64>, value: T) {
        if !range.is_empty() {
            self.0.insert(range.start, (range.end, value));
        }
    }
}
