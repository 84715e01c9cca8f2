//! Reads pages of a process's generated code, and remembers what has been sent of each.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::ops::{Range, RangeBounds};

use perfpipe_formats::raw::CodePage;
use rustc_hash::FxBuildHasher;

use crate::Clock;
use crate::embed::file_time::SECOND;
use crate::sys::memory::ProcessMemory;

const PAGE_BYTES: u64 = CodePage::BYTES as u64;
/// The most pages of one process: 128 MiB of code.
const MOST_PAGES: usize = 1 << 15;
/// How many pages that no sample points into are read at once, for the way out of a function.
const MOST_FOLLOWED: usize = 16;

/// A sample does not count on a page that was read longer ago.
const STALE_NS: u64 = SECOND;
const BLOCK_BYTES: usize = 8;
/// Free memory holds zeros, or x86's breakpoint.
const FREE: [[u8; BLOCK_BYTES]; 2] = [[0; _], [0xcc; _]];

/// Where a process has generated code: the end of each area, by its start.
#[derive(Clone, Default)]
pub(super) struct Areas(BTreeMap<u64, u64>);

impl Areas {
    pub(super) fn add(&mut self, range: Range<u64>) {
        if self.0.range(..=range.start).next_back().is_none_or(|(_, &end)| end < range.end) {
            self.remove(range.clone());
            self.0.insert(range.start, range.end);
        }
    }

    pub(super) fn remove(&mut self, range: Range<u64>) {
        while let Some((&start, &end)) = self.0.range(..range.end).next_back()
            && end > range.start
        {
            self.0.remove(&start);
            self.0.extend((start < range.start).then_some((start, range.start)));
            self.0.extend((end > range.end).then_some((range.end, end)));
        }
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.0.range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }

    pub(super) fn bounds(&self) -> Range<u64> {
        let ends = self.0.first_key_value().zip(self.0.last_key_value());
        ends.map_or(0..0, |((&start, _), (_, &end))| start..end)
    }
}

/// An address whose page is to be read, and why.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    /// A thread was running there.
    Leaf(u64),
    /// It is on a stack, and may be a return address. If no call precedes it, it may point to data.
    IfReturnedTo(u64),
    /// Its page may have changed since it was sent.
    Again(u64),
    /// Code that has been sent jumps there.
    JumpedTo(u64),
}

impl Wanted {
    pub(super) fn address(self) -> u64 {
        let (Self::Leaf(it) | Self::IfReturnedTo(it) | Self::Again(it) | Self::JumpedTo(it)) = self;
        it
    }

    pub(super) fn page(self) -> u64 {
        CodePage::start_of(self.address())
    }
}

#[derive(Clone, Copy, Default)]
struct Page {
    /// Of the bytes that were sent, if any were.
    hash: Option<u64>,
    /// The pages that its code leads to have been asked for.
    is_followed: bool,
    read_ns: u64,
    /// A bit for each block that held no code, and may have been given some since.
    free: [u64; CodePage::BYTES / BLOCK_BYTES / 64],
}

impl Page {
    fn was_free(&self, address: u64) -> bool {
        let block = address as usize % CodePage::BYTES / BLOCK_BYTES;
        self.free[block / 64] >> (block % 64) & 1 == 1
    }

    fn note_free(&mut self, bytes: &[u8]) {
        self.free = [0; _];
        for (index, block) in bytes.as_chunks::<BLOCK_BYTES>().0.iter().enumerate() {
            self.free[index / 64] |= u64::from(FREE.contains(block)) << (index % 64);
        }
    }
}

pub(super) struct Pages {
    memory: ProcessMemory,
    known: BTreeMap<u64, Page>,
}

impl Pages {
    pub(super) fn new(pid: u32) -> Self {
        Self { memory: ProcessMemory::new(pid), known: BTreeMap::new() }
    }

    /// Whether reading it has been tried lately enough for a sample at `time_ns`, or is of no use.
    pub(super) fn has(&self, wanted: Wanted, time_ns: u64) -> bool {
        let Some(page) = self.known.get(&wanted.page()) else {
            return self.known.len() >= MOST_PAGES;
        };
        let is_taken_for_data = page.hash.is_none() && matches!(wanted, Wanted::IfReturnedTo(_));
        let age_ns = if page.was_free(wanted.address()) { 0 } else { STALE_NS };
        page.read_ns + age_ns >= time_ns && (page.is_followed || is_taken_for_data)
    }

    pub(super) fn sent(&self, range: impl RangeBounds<u64>) -> impl Iterator<Item = u64> {
        self.known.range(range).filter(|(_, page)| page.hash.is_some()).map(|(&start, _)| start)
    }

    /// The pages that are new or have changed. `None` if the process is gone or closed to us.
    pub(super) fn read(
        &mut self,
        wanted: Vec<Wanted>,
        areas: &Areas,
        clock: Clock,
    ) -> Option<Vec<CodePage>> {
        let (mut queue, mut changed) = (VecDeque::from(wanted), Vec::new());
        let (mut bytes, mut followed) = ([0; CodePage::BYTES], 0);
        while let Some(wanted) = queue.pop_front() {
            let (address, old) = (wanted.page(), self.known.get(&wanted.page()).copied());
            let old = old.unwrap_or_default();
            let is_of_use = match wanted {
                Wanted::Leaf(_) | Wanted::IfReturnedTo(_) => true,
                Wanted::Again(_) => old.hash.is_some(),
                Wanted::JumpedTo(_) => old.hash.is_none() && followed < MOST_FOLLOWED,
            };
            if !is_of_use || !areas.contains(address) {
                continue;
            }
            let mut page = Page { read_ns: clock.now_ns(), ..old };
            let is_code = match (self.memory.read(address, &mut bytes), wanted) {
                (Err(error), _) if error.raw_os_error() != Some(libc::EFAULT) => {
                    return Some(changed).filter(|it| !it.is_empty());
                }
                (Ok(()), Wanted::IfReturnedTo(pc)) => {
                    old.hash.is_some() || may_end_in_call(&bytes[..(pc - address) as usize])
                }
                (Ok(()), _) => true,
                (Err(_), _) => {
                    page.is_followed = true;
                    false
                }
            };
            if is_code {
                page.hash = Some(FxBuildHasher.hash_one(bytes));
                if page.hash != old.hash {
                    page.note_free(&bytes);
                    let unchanged_ns = old.hash.map_or(0, |_| old.read_ns);
                    let (pid, bytes, read_ns) =
                        (self.memory.pid(), bytes.to_vec().into(), clock.now_ns());
                    changed.push(CodePage { pid, address, bytes, read_ns, unchanged_ns });
                    page.is_followed = false;
                }
                followed += usize::from(matches!(wanted, Wanted::JumpedTo(_)));
                if !page.is_followed && !matches!(wanted, Wanted::Again(_)) {
                    queue.extend(successors(&bytes, address).map(Wanted::JumpedTo));
                    page.is_followed = !matches!(wanted, Wanted::JumpedTo(_));
                }
            }
            if is_code || !matches!(wanted, Wanted::JumpedTo(_)) {
                self.known.insert(address, page);
            }
        }
        Some(changed)
    }
}

/// Whether x86 code can end in a direct or an indirect call, or is too short to tell.
fn may_end_in_call(code: &[u8]) -> bool {
    let Some(last) = code.last_chunk::<7>() else { return true };
    last[2] == 0xe8 || last.windows(2).any(|pair| pair[0] == 0xff && pair[1] >> 3 & 7 == 2)
}

/// Addresses that the x86 code in the page at `address` may go on to: the pages beside it, and the
/// targets of whatever looks like a long jump.
fn successors(bytes: &[u8], address: u64) -> impl Iterator<Item = u64> {
    let bytes = if cfg!(target_arch = "x86_64") { bytes } else { &[] };
    let is_used = |edge: Option<&[u8; 16]>| edge.is_some_and(|edge| *edge != [0; 16]);
    let next = is_used(bytes.last_chunk()).then(|| address.wrapping_add(PAGE_BYTES));
    let previous = is_used(bytes.first_chunk()).then(|| address.wrapping_sub(1));
    let jumps = bytes.array_windows().zip(address.saturating_add(6)..u64::MAX);
    let targets = jumps.filter_map(|(window, end)| match *window {
        [_, 0xe9, a, b, c, d] | [0x0f, 0x80..=0x8f, a, b, c, d] => {
            Some(end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        _ => None,
    });
    next.into_iter()
        .chain(targets.filter(move |&it| CodePage::start_of(it) != address))
        .chain(previous)
}
