//! Tells from the bytes of generated code when it has been replaced, and not merely patched.

use std::collections::BTreeMap;
use std::ops::Range;

use perfpipe_formats::raw::CodePage;

/// No instruction is as long, so fewer changed bytes are a patch.
const PATCH_BYTES: usize = 16;
/// A function may cover more than the code that it has replaced, so this many bytes on either side
/// of a sampled address are judged by themselves too.
const NEAR_BYTES: u64 = 64;
/// Past this many for a page, the oldest two become one.
const REMEMBERED: usize = 8;

/// The bytes of one page that have changed, some time after `unchanged_ns` and by `read_ns`.
#[derive(Clone)]
pub(crate) struct Rewrite {
    page: u64,
    /// One bit for each byte.
    changed: [u64; CodePage::BYTES / 64],
    pub(crate) unchanged_ns: u64,
    pub(crate) read_ns: u64,
}

impl Rewrite {
    /// `None` if code has only been patched, or added where there was none.
    pub(crate) fn between(old: &[u8], new: &CodePage) -> Option<Self> {
        let &CodePage { address: page, unchanged_ns, read_ns, .. } = new;
        let mut rewrite = Self { page, changed: [0; _], unchanged_ns, read_ns };
        // Free memory holds zeros, or x86's breakpoint.
        let is_lost = |(&old, &new): (&u8, &u8)| old != new && !matches!(old, 0 | 0xcc);
        for (index, _) in old.iter().zip(&new.bytes).enumerate().filter(|(_, it)| is_lost(*it)) {
            rewrite.changed[index / 64] |= 1 << (index % 64);
        }
        let count: u32 = rewrite.changed.iter().map(|word| word.count_ones()).sum();
        (count as usize >= PATCH_BYTES).then_some(rewrite)
    }

    pub(crate) fn range(&self) -> Range<u64> {
        self.page..self.page.saturating_add(CodePage::BYTES as u64)
    }

    /// Whether other code has taken the place of the function at `range`.
    pub(crate) fn replaces(&self, range: Range<u64>) -> bool {
        self.changes(range, 4)
    }

    /// Whether one in `share` of the bytes that `range` has in this page has changed.
    fn changes(&self, range: Range<u64>, share: usize) -> bool {
        let index = |address: u64| address.saturating_sub(self.page).min(CodePage::BYTES as u64);
        let indexes = index(range.start) as usize..index(range.end) as usize;
        let count =
            indexes.clone().filter(|it| self.changed[it / 64] >> (it % 64) & 1 == 1).count();
        count >= PATCH_BYTES.max(indexes.len() / share)
    }
}

/// The rewrites of one process by their page, the oldest first.
#[derive(Default)]
pub(crate) struct Rewrites(BTreeMap<u64, Vec<Rewrite>>);

impl Rewrites {
    pub(crate) fn add(&mut self, rewrite: &Rewrite) {
        let all = self.0.entry(rewrite.page).or_default();
        if all.len() == REMEMBERED {
            let oldest = all.remove(0);
            all[0].changed.iter_mut().zip(oldest.changed).for_each(|(word, old)| *word |= old);
        }
        all.push(rewrite.clone());
    }

    fn after(&self, address: u64, time_ns: u64) -> impl Iterator<Item = &Rewrite> {
        let all = self.0.get(&CodePage::start_of(address)).into_iter().flatten();
        all.filter(move |rewrite| rewrite.read_ns > time_ns)
    }

    /// The first time after `time_ns` at which the page of `address` was found rewritten.
    pub(crate) fn next_ns(&self, address: u64, time_ns: u64) -> u64 {
        self.after(address, time_ns).next().map_or(u64::MAX, |rewrite| rewrite.read_ns)
    }

    /// Whether `function` has replaced the code that was at `address` at `time_ns`.
    pub(crate) fn has_replaced(&self, function: Range<u64>, address: u64, time_ns: u64) -> bool {
        let near = address.saturating_sub(NEAR_BYTES).max(function.start)
            ..address.saturating_add(NEAR_BYTES).min(function.end);
        self.after(address, time_ns)
            .any(|it| it.replaces(function.clone()) || it.changes(near.clone(), 2))
    }
}
