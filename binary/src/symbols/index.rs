//! Finds symbols by address.
//!
//! A profile touches few of a large table's symbols, so nothing is sorted or copied: one pass
//! chains each symbol into the bucket for its address, and a lookup reads a few short chains.

use std::cmp::{Ordering, Reverse};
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
    /// For each bucket, the last one that a symbol in it or before it reaches into.
    reach: Vec<u32>,
}

impl Index {
    /// Indexes the symbols that start within `span` and whose role is `wanted`.
    pub(super) fn new(table: Table<'_>, span: Range<u64>, wanted: impl Fn(Role) -> bool) -> Self {
        let length = span.end.saturating_sub(span.start);
        let width = length / (table.len() / BUCKET_LOAD).max(1) as u64;
        let shift = width.max(1).ilog2();
        let mut heads = vec![0; (length >> shift) as usize + 1];
        let mut next = vec![0; table.len()];
        let mut reach = vec![0; heads.len()];
        for ((entry, next), index) in table.entries().zip(&mut next).zip(0..u32::MAX).skip(1) {
            if wanted(entry.role) && span.contains(&entry.start) {
                let offset = entry.start - span.start;
                let (bucket, last) =
                    ((offset >> shift) as usize, offset.saturating_add(entry.size) >> shift);
                *next = std::mem::replace(&mut heads[bucket], index);
                reach[bucket] = reach[bucket].max(last.try_into().unwrap_or(u32::MAX));
            }
        }
        (1..reach.len()).for_each(|bucket| reach[bucket] = reach[bucket].max(reach[bucket - 1]));
        Self { span, shift, heads, next, reach }
    }

    /// Joins the index to the table that it was made from.
    pub(super) fn of<'a>(&'a self, table: Table<'a>) -> Indexed<'a> {
        Indexed { index: self, table }
    }

    fn bucket(&self, address: u64) -> Option<usize> {
        self.span.contains(&address).then(|| ((address - self.span.start) >> self.shift) as usize)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Indexed<'a> {
    index: &'a Index,
    table: Table<'a>,
}

impl Indexed<'_> {
    /// The innermost symbol whose size covers `address`, under its public name.
    pub(super) fn covering(self, address: u64) -> Option<Entry> {
        self.all_covering(address)?
            .min_by(|a, b| b.start.cmp(&a.start).then_with(|| self.compare_names(a, b)))
    }

    /// The symbols whose size covers `address`: the innermost, its other names, and maybe more.
    pub(super) fn all_covering(self, address: u64) -> Option<impl Iterator<Item = Entry>> {
        let last = self.index.bucket(address)?;
        let buckets = (0..=last).rev().take_while(move |&it| self.index.reach[it] as usize >= last);
        let fits =
            move |entry: &Entry| entry.start <= address && address - entry.start < entry.size;
        Some(self.first_fitting(buckets, fits))
    }

    /// The symbol that starts last at or before `address`. One with a size wins a tie.
    pub(super) fn before(self, address: u64) -> Option<Entry> {
        let fits = |entry: &Entry| entry.start <= address && !is_marker(self.table, entry);
        let place = |entry: &Entry| (Reverse(entry.start), entry.size == 0);
        self.first_fitting((0..=self.index.bucket(address)?).rev(), fits)
            .min_by(|a, b| place(a).cmp(&place(b)).then_with(|| self.compare_names(a, b)))
    }

    /// The address of the first symbol after `address`.
    pub(super) fn after(self, address: u64) -> Option<u64> {
        let fits = |entry: &Entry| entry.start > address && !is_marker(self.table, entry);
        let buckets = self.index.bucket(address)?..self.index.heads.len();
        self.first_fitting(buckets, fits).map(|entry| entry.start).min()
    }

    fn compare_names(self, a: &Entry, b: &Entry) -> Ordering {
        self.table.rank(a).cmp(&self.table.rank(b))
    }

    /// The symbols that fit, from the first of `buckets` that has any.
    fn first_fitting(
        self,
        buckets: impl Iterator<Item = usize>,
        fits: impl Fn(&Entry) -> bool,
    ) -> impl Iterator<Item = Entry> {
        let (mut found, mut steps) = (Vec::new(), 0..STEPS);
        for bucket in buckets {
            let mut number = self.index.heads[bucket] as usize;
            while number != 0 && steps.next().is_some() {
                found.extend(self.table.get(number).filter(&fits));
                number = self.index.next[number] as usize;
            }
            if !found.is_empty() || steps.is_empty() {
                break;
            }
        }
        found.into_iter()
    }
}

/// Whether the symbol is an assembler's note, such as Arm's `$x`, and names nothing.
fn is_marker(table: Table<'_>, entry: &Entry) -> bool {
    let prefixes: [&[u8]; 3] = [b"$", b".L", b".annobin"];
    entry.role == Role::Label && prefixes.iter().any(|it| table.name(entry).starts_with(it))
}
