//! Judges whether threads contend for one cache line, and whether they share its bytes.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

pub(super) const LINE_BYTES: u64 = 64;

/// A thread is compared with this many of a line's busiest.
const RIVALS: usize = 256;

/// One thread's accesses to some bytes of a line, from one place in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Site {
    pub(super) offset: u8,
    /// How many bytes it touches within the line; at least 1.
    pub(super) size: u8,
    pub(super) tid: u32,
    /// The numbers of the place in the code, and of the variable.
    pub(super) place: u32,
    pub(super) variable: Option<u32>,
}

impl Site {
    fn bytes(&self) -> u64 {
        u64::MAX >> (LINE_BYTES - u64::from(self.size)) << self.offset
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) samples: u64,
    pub(super) reads: u64,
    pub(super) writes: u64,
    /// The hardware found the line modified in another core's cache.
    pub(super) hitm: u64,
    /// Some access wrote, or may have.
    pub(super) may_write: bool,
    pub(super) first_ns: u64,
    pub(super) last_ns: u64,
}

impl Tally {
    pub(super) fn merge(&mut self, other: &Self) {
        let first_ns = if self.samples == 0 { other.first_ns } else { self.first_ns };
        *self = Self {
            samples: self.samples + other.samples,
            reads: self.reads + other.reads,
            writes: self.writes + other.writes,
            hitm: self.hitm + other.hitm,
            may_write: self.may_write || other.may_write,
            first_ns: first_ns.min(other.first_ns),
            last_ns: self.last_ns.max(other.last_ns),
        };
    }
}

/// The graver kinds come later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sharing {
    /// The hardware saw contention, but the other party was not sampled.
    Unknown,
    /// The threads use different bytes of the line.
    False,
    /// One thread writes bytes that another uses.
    True,
}

impl Sharing {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::False => "false",
            Self::True => "true",
        }
    }
}

/// What one thread did to the line.
#[derive(Default)]
struct Use {
    tally: Tally,
    touched: u64,
    written: u64,
}

/// The sites that contend, in order. Threads contend only while both use the line: one that sets
/// it up before the others start does not.
pub(super) fn contended(sites: &[(Site, Tally)]) -> Vec<(Site, Tally, Sharing)> {
    let mut threads = FxHashMap::<u32, Use>::default();
    for (site, tally) in sites {
        let thread = threads.entry(site.tid).or_default();
        thread.tally.merge(tally);
        thread.touched |= site.bytes();
        thread.written |= if tally.may_write { site.bytes() } else { 0 };
    }
    let mut rivals: Vec<_> = threads.iter().collect();
    rivals.sort_by_key(|(tid, thread)| (Reverse(thread.tally.samples), **tid));
    rivals.truncate(RIVALS);
    let judge = |&(site, tally): &(Site, Tally)| {
        let own = &threads[&site.tid];
        let against = |(tid, rival): &(&u32, &Use)| {
            let overlaps = rival.tally.first_ns <= own.tally.last_ns
                && own.tally.first_ns <= rival.tally.last_ns;
            let writes = own.written & site.bytes() != 0;
            let clashing = if writes { rival.touched } else { rival.written };
            let sharing = if clashing & site.bytes() != 0 { Sharing::True } else { Sharing::False };
            (**tid != site.tid && overlaps && clashing != 0).then_some(sharing)
        };
        let seen_by_hardware = (tally.hitm > 0).then_some(Sharing::Unknown);
        Some((site, tally, rivals.iter().filter_map(against).chain(seen_by_hardware).max()?))
    };
    sites.iter().filter_map(judge).collect()
}
