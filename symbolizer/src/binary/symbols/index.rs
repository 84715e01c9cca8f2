//! Finds symbols by address.
//!
//! A profile touches few of a large table's symbols, so nothing is sorted or copied: one pass
//! chains each symbol into the bucket for its address, and a lookup reads a few short chains.

use std::cmp::Reverse;
use std::ops::Range;

use super::table::{Entry, Role, Table};

/// Symbols in a bucket, on average.
const BUCKET_LOAD: usize = 4;
/// Symbols that one lookup reads. Only a table made to be slow comes near.
const STEPS: usize = 1 << 16;

pub(super) struct Index {
    span: Range<u64>,
    shift: u32,
    /// The first symbol of each bucket. Symbol 0 is never defined, so 0 ends a chain.
    heads: Vec<u32>,
    /// The next symbol in the same bucket, for each symbol.
    next: Vec<u32>,
    longest: u64,
}

impl Index {
    /// Indexes the symbols that start within `span` and whose role is `wanted`.
    pub(super) fn new(table: Table<'_>, span: Range<u64>, wanted: impl Fn(Role) -> bool) -> Self {
        let length = span.end.saturating_sub(span.start);
        let width = length / (table.len() / BUCKET_LOAD).max(1) as u64;
        let shift = width.max(1).ilog2();
        let mut heads = vec![0; (length >> shift) as usize + 1];
        let mut next = vec![0; table.len()];
        let mut longest = 0;
        for ((entry, next), index) in table.entries().zip(&mut next).zip(0..u32::MAX).skip(1) {
            if wanted(entry.role) && span.contains(&entry.start) {
                let head = &mut heads[((entry.start - span.start) >> shift) as usize];
                *next = std::mem::replace(head, index);
                longest = longest.max(entry.size);
            }
        }
        Self { span, shift, heads, next, longest }
    }

    /// The innermost symbol whose size covers `address`, under its public name.
    pub(super) fn covering(&self, table: Table<'_>, address: u64) -> Option<Entry> {
        let last = self.bucket(address)?;
        let first = self.bucket(address.saturating_sub(self.longest)).unwrap_or(0);
        let fits = |entry: &Entry| entry.start <= address && address - entry.start < entry.size;
        let (bucket, _) =
            self.chains(table, (first..=last).rev()).find(|(_, entry)| fits(entry))?;
        let entries = self.chain(table, bucket).filter(fits);
        entries.min_by_key(|entry| (Reverse(entry.start), table.rank(entry)))
    }

    /// The symbol that starts last at or before `address`. One with a size wins a tie.
    pub(super) fn before(&self, table: Table<'_>, address: u64) -> Option<Entry> {
        let fits = |entry: &Entry| entry.start <= address && !is_marker(table, entry);
        let buckets = (0..=self.bucket(address)?).rev();
        let (bucket, _) = self.chains(table, buckets).find(|(_, entry)| fits(entry))?;
        let entries = self.chain(table, bucket).filter(fits);
        entries.min_by_key(|entry| (Reverse(entry.start), entry.size == 0, table.rank(entry)))
    }

    /// The address of the first symbol after `address`.
    pub(super) fn after(&self, table: Table<'_>, address: u64) -> Option<u64> {
        let fits = |entry: &Entry| entry.start > address && !is_marker(table, entry);
        let buckets = self.bucket(address)?..self.heads.len();
        let (bucket, _) = self.chains(table, buckets).find(|(_, entry)| fits(entry))?;
        self.chain(table, bucket).filter(fits).map(|entry| entry.start).min()
    }

    fn bucket(&self, address: u64) -> Option<usize> {
        self.span.contains(&address).then(|| ((address - self.span.start) >> self.shift) as usize)
    }

    fn chain(&self, table: Table<'_>, bucket: usize) -> impl Iterator<Item = Entry> {
        let indexes = std::iter::successors(Some(self.heads[bucket]), |&index| {
            self.next.get(index as usize).copied()
        });
        indexes.take_while(|&it| it != 0).take(STEPS).filter_map(move |it| table.get(it as usize))
    }

    fn chains(
        &self,
        table: Table<'_>,
        buckets: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = (usize, Entry)> {
        let numbered = move |bucket| self.chain(table, bucket).map(move |entry| (bucket, entry));
        buckets.flat_map(numbered).take(STEPS)
    }
}

/// Whether the symbol is an assembler's note, such as Arm's `$x`, and names nothing.
fn is_marker(table: Table<'_>, entry: &Entry) -> bool {
    let prefixes: [&[u8]; 3] = [b"$", b".L", b".annobin"];
    entry.role == Role::Label && prefixes.iter().any(|it| table.name(entry).starts_with(it))
}
