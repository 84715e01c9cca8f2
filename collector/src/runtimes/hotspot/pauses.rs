//! Tells when HotSpot last paused to collect its old generation.
//!
//! Code that a thread was running, or a class that it was in, can be freed only after such a pause.
//! The times are among the counters that HotSpot keeps for `jstat`. ZGC and Shenandoah can pause many
//! times a second, so their pauses count only together with the unloading of a class.

use std::collections::VecDeque;

use crate::Clock;
use crate::runtimes::vm::{Calm, Memory};

/// The counters take 32 KiB unless a flag says otherwise.
const MOST_BYTES: u64 = 2 << 20;
/// In the prologue of the counters, the offset of the first and their number.
const FIRST_ENTRY: u64 = 24;
const ENTRIES: u64 = 28;
/// In an entry, its length and the offsets of its name and of its value.
const ENTRY_LENGTH: u64 = 0;
const ENTRY_NAME: u64 = 4;
const ENTRY_VALUE: u64 = 16;
const MOST_HISTORY: usize = 256;

/// The addresses of counters.
#[derive(Default)]
pub(super) struct Pauses {
    /// In milliseconds since 1970. The other times are nanoseconds since just before that.
    created: Option<u64>,
    /// When the last full collection, and the last pause of a concurrent one, began and ended.
    times: Vec<u64>,
    /// How many of each there have been.
    counts: Vec<u64>,
    pauses_often: bool,
    unloaded_classes: Option<u64>,
    /// When that counter was last seen to change, on the samples' clock.
    unloaded_ns: u64,
    /// The numbers of unloaded classes and of pauses, each pair with the time when it was first seen.
    history: VecDeque<(u64, [u64; 2])>,
    pub(super) calm: Calm,
}

impl Pauses {
    /// Takes [`Layout::counters`](super::layout::Layout::counters). Finds nothing under `-XX:-UsePerfData`.
    pub(super) fn find(memory: &impl Memory, [start, end]: [u64; 2]) -> Option<Self> {
        let start = memory.word(start, 0)?;
        let length = memory.word(end, 0)?.checked_sub(start)?;
        let counters = memory.block(start, length, MOST_BYTES)?;
        let (mut pauses, mut entry) = (Self::default(), counters.field(FIRST_ENTRY, 4)?);
        for _ in 0..counters.field(ENTRIES, 4)?.min(length / ENTRY_VALUE) {
            let place = |field| Some(entry + counters.number(entry, field, 4)?);
            let name =
                counters.0.get(place(ENTRY_NAME)? as usize..)?.split(|&it| it == 0).next()?;
            let value = start.checked_add(place(ENTRY_VALUE)?)?;
            match name.strip_prefix(b"sun.gc.collector.") {
                Some([b'1' | b'2', rest @ ..])
                    if rest.starts_with(b".last") && pauses.times.len() < 4 =>
                {
                    pauses.times.push(value);
                }
                Some(b"1.invocations" | b"2.invocations") if pauses.counts.len() < 2 => {
                    pauses.counts.push(value);
                }
                Some([_, rest @ ..]) if rest == b".name" => {
                    let collector = counters.0.get(place(ENTRY_VALUE)? as usize..)?;
                    pauses.pauses_often |=
                        collector.starts_with(b"Z") || collector.starts_with(b"Shenandoah");
                }
                _ if name == b"java.cls.unloadedClasses" => pauses.unloaded_classes = Some(value),
                _ if name == b"sun.rt.createVmBeginTime" => pauses.created = Some(value),
                _ => {}
            }
            entry = place(ENTRY_LENGTH)?;
        }
        Some(pauses)
    }

    /// Whether the machine has made all the counters, which it does as it starts.
    pub(super) fn is_complete(&self) -> bool {
        self.created.is_some() && !self.times.is_empty()
    }

    /// Notes whether there has been a pause, or a class has been unloaded, since the last call.
    pub(super) fn watch(&mut self, memory: &impl Memory, round_ns: u64, clock: Clock) {
        let Some(unloaded) = self.unloaded(memory) else { return };
        let (pauses, [unloaded_before, pauses_before]) = (self.count(memory), self.last_seen());
        let (has_unloaded, has_paused) = (unloaded != unloaded_before, pauses != pauses_before);
        if has_unloaded {
            // The recorder may have been held up since the round began.
            self.unloaded_ns = clock.now_ns();
        }
        self.calm.note(has_unloaded || has_paused && !self.pauses_often, round_ns);
        if has_unloaded || has_paused {
            self.history.drain(..usize::from(self.history.len() == MOST_HISTORY));
            self.history.push_back((round_ns, [unloaded, pauses]));
        }
    }

    fn last_seen(&self) -> [u64; 2] {
        self.history.back().map_or([0; 2], |&(_, numbers)| numbers)
    }

    /// Whether two pauses may each have unloaded a class since the last call of
    /// [`Self::watch`] before `time_ns`. The round at `time_ns` has the samples from then on.
    pub(super) fn may_have_unloaded_twice(&self, memory: &impl Memory, time_ns: u64) -> bool {
        let then = self.history.iter().rfind(|&&(ns, _)| ns < time_ns);
        let [unloaded, pauses] = then.map_or([0; 2], |&(_, numbers)| numbers);
        self.unloaded(memory).is_some_and(|now| now.saturating_sub(unloaded) >= 2)
            && self.count(memory).saturating_sub(pauses) >= 2
    }

    fn count(&self, memory: &impl Memory) -> u64 {
        self.counts.iter().filter_map(|&count| memory.word(count, 0)).fold(0, u64::saturating_add)
    }

    /// Whether a pause after a sample is reason to doubt what is read for it.
    pub(super) fn matter_since(&self, memory: &impl Memory, sample_ns: u64) -> bool {
        let [unloaded, _] = self.last_seen();
        !self.pauses_often
            || self.unloaded_ns >= sample_ns
            || self.unloaded(memory) != Some(unloaded)
    }

    fn unloaded(&self, memory: &impl Memory) -> Option<u64> {
        memory.word(self.unloaded_classes?, 0)
    }

    /// The latest of the times in nanoseconds since 1970, which errs on the late side.
    pub(super) fn latest_ns(&self, memory: &impl Memory) -> Option<u64> {
        let times = self.times.iter().filter_map(|&time| memory.word(time, 0));
        let since_ns = times.max().filter(|&ns| ns != 0)?;
        let created_ms = memory.word(self.created?, 0)?.checked_add(1)?;
        created_ms.checked_mul(1_000_000)?.checked_add(since_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtimes::vm::Block;

    #[test]
    fn unloading_twice_takes_two_classes_and_two_pauses() {
        let counters = |numbers: [u64; 2]| Block(numbers.map(u64::to_le_bytes).concat());
        let mut pauses = Pauses { unloaded_classes: Some(0), counts: vec![8], ..Pauses::default() };
        pauses.watch(&counters([10, 5]), 100, Clock::Monotonic);
        pauses.watch(&counters([11, 6]), 200, Clock::Monotonic);
        let cases = [([12, 7], 200), ([12, 7], 300), ([40, 7], 300), ([12, 30], 300)];
        let found = cases.map(|(now, ns)| pauses.may_have_unloaded_twice(&counters(now), ns));
        assert_eq!(found, [true, false, false, false]);
    }

    #[test]
    fn a_class_may_have_been_unloaded_after_the_round_began() {
        let counter = Block(1u64.to_le_bytes().into());
        let mut pauses =
            Pauses { unloaded_classes: Some(0), pauses_often: true, ..Pauses::default() };
        let sample_ns = Clock::Monotonic.now_ns();
        pauses.watch(&counter, sample_ns - 1, Clock::Monotonic);
        assert_eq!(
            [sample_ns, u64::MAX].map(|ns| pauses.matter_since(&counter, ns)),
            [true, false]
        );
    }
}
