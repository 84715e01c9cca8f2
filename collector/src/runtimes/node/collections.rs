//! Notices V8's major garbage collections, which free and move code and bytecodes.
//!
//! After one, an address from an earlier sample may belong to another function. V8 exports no count
//! of them, but it stamps every live `DescriptorArray` with the last two bits of that count as it
//! marks, before it frees anything. Each thread that runs JavaScript has a heap of its own.

use std::ops::Range;

use super::heap::Heap;
use super::layout::Types;
use crate::Clock;
use crate::runtimes::vm::{Calm, Memory};

const MAP_DESCRIPTORS: u64 = 40;
const STAMP: u64 = 12;
/// Marking may go on beside the program for this long before anything is freed.
const MARKING_NS: u64 = 2_000_000_000;
/// Collections that are closer together than this may not all be noticed.
const RAPID_NS: u64 = 300_000_000;
/// A recorder that is not held up reads each sample sooner than this.
const DELAY_NS: u64 = 75_000_000;

/// What it takes to believe that an object which is read now is the one that a sample had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Proof {
    #[default]
    Nothing,
    /// The sampled frame's closure or feedback leads to the same function.
    Frame,
    /// The same object was at that address before the sample too.
    EarlierRead,
}

#[derive(Default)]
pub(super) struct Collections {
    descriptors: Option<u64>,
    /// The last such array that was found, and the time of the first sample that led to it.
    settled: Option<(u64, u64)>,
    /// The latest stamp, if there has been a collection.
    count: Option<u64>,
    looked_ns: Option<u64>,
    /// When the latest collection was noticed.
    noticed_ns: Option<u64>,
    /// A collection may have come after the samples up to this time.
    doubted_until_ns: u64,
    rapid_until_ns: u64,
    /// The latest sample that led to no stamp, and is old or has closures that are all gone.
    blind_until_ns: u64,
    pub(super) calm: Calm,
}

impl Collections {
    /// Looks at the stamp, through one of the `closures` of a sample if need be.
    pub(super) fn look(
        &mut self,
        (heap, types): (&mut Heap<impl Memory>, &Types),
        closures: &[u64],
        (sample_ns, clock): (u64, Clock),
    ) {
        let began_ns = clock.now_ns();
        let known = self.descriptors.and_then(|array| heap.typed(array, types.descriptors));
        let of_closure = |closure| {
            heap.typed(closure, types.closure)?;
            heap.typed(heap.field(heap.field(closure, 0)?, MAP_DESCRIPTORS)?, types.descriptors)
        };
        let array = known.or_else(|| closures.iter().copied().find_map(of_closure));
        let found = array.and_then(|array| Some((array, heap.number(array, STAMP, 4)?)));
        let now_ns = clock.now_ns();
        if let Some((array, stamp)) = found {
            self.settled = self.settled.filter(|it| it.0 == array).or(Some((array, sample_ns)));
            self.note(stamp, sample_ns, began_ns..now_ns);
        } else if !closures.is_empty() || now_ns.saturating_sub(sample_ns) > DELAY_NS {
            self.blind_until_ns = sample_ns;
        }
        let before = std::mem::replace(&mut self.descriptors, found.map(|it| it.0));
        if before.is_some() && before != self.descriptors {
            (self.noticed_ns, self.doubted_until_ns) = (Some(now_ns), now_ns);
        }
    }

    /// An array that no collection has marked yet has the stamp 0. The recorder may be held up during
    /// the `read`, so an old stamp holds only until its start, and a new one only from its end.
    fn note(&mut self, stamp: u64, sample_ns: u64, read: Range<u64>) {
        let (looked_ns, now_ns) = (self.looked_ns.replace(read.start), read.end);
        let is_first_look = looked_ns.is_none();
        // Four of them between two looks would leave the stamp as it was. Until a calm spell has been
        // seen, the latest may be the first of a rapid series.
        let is_long_ago = |ns: u64| now_ns.saturating_sub(ns) > DELAY_NS;
        let may_be_first = looked_ns < self.noticed_ns.map(|ns| ns + RAPID_NS);
        if looked_ns.is_some_and(is_long_ago)
            && (self.were_rapid_before(sample_ns) || may_be_first && is_long_ago(sample_ns))
        {
            self.doubted_until_ns = now_ns;
        }
        let further = stamp.wrapping_sub(self.count.unwrap_or(3)) % 4;
        let has_collected = stamp != 0 && (further != 0 || self.count.is_none());
        self.calm.note(has_collected, if has_collected { now_ns } else { read.start });
        if !has_collected {
            return;
        }
        let follows_closely =
            self.noticed_ns.is_some_and(|ns| now_ns.saturating_sub(ns) < RAPID_NS);
        // A process that was running before the recording has had any number of them, long ago.
        // Closures that were gone before the first look are the sign of a recent one.
        if !is_first_look || is_long_ago(sample_ns) || self.blind_until_ns > 0 {
            self.doubted_until_ns = now_ns;
        }
        if !is_first_look && (further != 1 || follows_closely) {
            self.rapid_until_ns = now_ns + RAPID_NS / 4;
        }
        (self.count, self.noticed_ns) = (Some(stamp % 4), Some(now_ns));
    }

    /// Whether an object that the heap had at `time_ns` has only gone with the whole heap, as it does
    /// when a worker ends, and some milliseconds before the process does. Newer versions keep some
    /// of its pages for other heaps, and those show that no collection has come in between.
    pub(super) fn has_ended_since(&self, time_ns: u64, heap: &Heap<impl Memory>) -> bool {
        self.settled.filter(|&(_, since_ns)| since_ns <= time_ns).is_some_and(|(array, _)| {
            self.proof_for(time_ns) == Proof::Nothing || heap.field(array, 0).is_none()
        })
    }

    pub(super) fn were_rapid_before(&self, sample_ns: u64) -> bool {
        self.rapid_until_ns > 0 && sample_ns <= self.rapid_until_ns + MARKING_NS
    }

    pub(super) fn proof_for(&self, sample_ns: u64) -> Proof {
        match self.noticed_ns {
            _ if sample_ns <= self.rapid_until_ns.max(self.doubted_until_ns) => Proof::EarlierRead,
            Some(ns) if sample_ns <= ns + MARKING_NS => Proof::Frame,
            _ if sample_ns <= self.blind_until_ns => Proof::Frame,
            _ => Proof::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::runtimes::vm::Block;

    /// A read that takes no time.
    fn at(ns: u64) -> Range<u64> {
        ns..ns
    }

    /// Each stamp is read at its time in milliseconds. Gives the proof for a sample 30 ms earlier.
    fn proofs<const N: usize>(stamps: [(u64, u64); N]) -> [Proof; N] {
        let mut collections = Collections::default();
        stamps.map(|(ms, stamp)| {
            collections.note(stamp, (ms - 30) * 1_000_000, at(ms * 1_000_000));
            collections.proof_for((ms - 30) * 1_000_000)
        })
    }

    #[test]
    fn a_collection_calls_for_proof_for_a_while() {
        let found = proofs([(100, 0), (1000, 0x14), (2000, 0x14), (9000, 0x14), (9010, 0x15)]);
        assert_eq!(
            found,
            [Proof::Nothing, Proof::EarlierRead, Proof::Frame, Proof::Nothing, Proof::EarlierRead]
        );
    }

    #[test]
    fn a_heap_that_shows_no_stamp_may_have_been_collected() {
        let (clock, types) = (Clock::Monotonic, Types::default());
        let proof = |closures: &[u64], sample_ns| {
            let (mut heap, mut collections) = (Heap::new(Block::default()), Collections::default());
            collections.look((&mut heap, &types), closures, (sample_ns, clock));
            collections.proof_for(sample_ns)
        };
        let (old_ns, fresh_ns) = (clock.now_ns() - RAPID_NS, u64::MAX);
        assert_eq!([proof(&[0x20001], fresh_ns), proof(&[], old_ns)], [Proof::Frame; 2]);
        assert_eq!(proof(&[], fresh_ns), Proof::Nothing);
    }

    /// Memory that remembers when it was last read.
    struct Timed(Block, Cell<u64>);

    impl Memory for Timed {
        fn fill(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
            self.1.set(Clock::Monotonic.now_ns());
            self.0.fill(address, buffer)
        }
    }

    #[test]
    fn an_old_stamp_says_nothing_of_the_time_after_its_read() {
        let (map, array) = (0x10101, 0x10201);
        let mut bytes = vec![0; 0x10300];
        for (object, offset, value) in [(map, 0, map), (array, 0, map), (array, STAMP, 0x14)] {
            bytes[(object - 1 + offset) as usize..][..8].copy_from_slice(&value.to_le_bytes());
        }
        let mut heap = Heap::new(Timed(Block(bytes), Cell::default()));
        let mut collections =
            Collections { descriptors: Some(array), count: Some(0), ..Collections::default() };
        // After so late a collection, no span of calm extends what is covered.
        collections.calm.note(true, u64::MAX);
        let before_ns = Clock::Monotonic.now_ns();
        collections.look((&mut heap, &Types::default()), &[], (0, Clock::Monotonic));
        let covers = |sample_ns| collections.calm.covers(u64::MAX, sample_ns);
        assert!(covers(before_ns) && !covers(heap.memory.1.get() + 1));
    }

    #[test]
    fn rapid_collections_call_for_more() {
        let found = proofs([(100, 0x17), (1000, 0x14), (1060, 0x14), (1100, 0x15), (1160, 0x15)]);
        let (frame, read) = (Proof::Frame, Proof::EarlierRead);
        assert_eq!(found, [frame, read, frame, read, read]);
    }

    #[test]
    fn one_collection_may_have_been_followed_by_four_while_the_recorder_was_held_up() {
        let proof = |last_look_ms: u64| {
            let mut collections = Collections::default();
            for (stamp, ms) in [(0, 100), (0x14, 1000), (0x14, last_look_ms)] {
                collections.note(stamp, (ms - 30) * 1_000_000, at(ms * 1_000_000));
            }
            let sample_ns = (last_look_ms + 10) * 1_000_000;
            collections.note(0x14, sample_ns, at(sample_ns + 200_000_000));
            collections.proof_for(sample_ns)
        };
        assert_eq!([1010, 1400].map(proof), [Proof::EarlierRead, Proof::Frame]);
    }

    #[test]
    fn rapid_collections_may_have_gone_on_while_nobody_looked() {
        let stamps = [(100, 0x17), (1000, 0x14), (1100, 0x15), (1600, 0x15), (1640, 0x15)];
        assert_eq!(proofs(stamps)[3..], [Proof::EarlierRead, Proof::Frame]);
    }
}
