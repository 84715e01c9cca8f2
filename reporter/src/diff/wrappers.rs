//! Finds the time that a process spends waiting for another recorded process to finish.
//!
//! A shell that wraps a command sleeps for as long as the command runs. Adding that sleep to the
//! command's own time would count the time twice, and once more for each further wrapper. A stream
//! does not say what a wait was for, and without privileges a wait has no stack. So it goes by the
//! times: a wait that outlasts a younger process does not count while that process lived.

use std::ops::Range;

use perfpipe_formats::named::{Sample, State};
use perfpipe_profile::NodeId;
use rustc_hash::FxHashMap;

/// No process lives and ends within a shorter wait than this.
const SHORTEST_WAIT_NS: u64 = 100_000;
/// A process wakes its parent a little before its last sample, so it may seem to end after the wait
/// by this fraction of the wait.
const OVERRUN_DIVISOR: u64 = 4;
/// A child's first record can come this long before its parent's, if no sample fell in the parent's
/// start. Within it, the process with the higher pid is the younger.
const SIMULTANEOUS_NS: u64 = 1_000_000;

struct Wait {
    pid: u32,
    time: Range<u64>,
    measure: usize,
    node: NodeId,
    period: u64,
}

/// The waits and the processes of one stream.
#[derive(Default)]
pub(super) struct WrapperWaits {
    /// By process, from its first record to its last.
    lives: FxHashMap<u32, Range<u64>>,
    waits: Vec<Wait>,
}

impl WrapperWaits {
    /// Notes that the process `pid` lived at the time of `sample`.
    pub(super) fn see(&mut self, pid: u32, sample: &Sample) {
        let lasts_ns = match sample.state() {
            State::Blocked | State::OffCpu => sample.period,
            State::Cpu if sample.is_gap() => sample.period,
            State::Cpu | State::Runnable => 0,
        };
        let (start, end) = (sample.time_ns, sample.time_ns.saturating_add(lasts_ns));
        // The pid 0 stands for an unknown thread.
        if pid != 0 {
            let life = self.lives.entry(pid).or_insert(start..end);
            *life = life.start.min(start)..life.end.max(end);
        }
    }

    /// Notes that `sample` added `period` to `node`, if it is a sleep.
    pub(super) fn add(
        &mut self,
        pid: u32,
        sample: &Sample,
        (measure, node): (usize, NodeId),
        period: u64,
    ) {
        let is_sleep = matches!(sample.state(), State::Blocked | State::OffCpu) && !sample.is_gap();
        if is_sleep && pid != 0 && sample.period >= SHORTEST_WAIT_NS {
            let time = sample.time_ns..sample.time_ns.saturating_add(sample.period);
            self.waits.push(Wait { pid, time, measure, node, period });
        }
    }

    /// For each wait, its measure and node, and how much of what it added was for another process.
    pub(super) fn finish(self) -> impl Iterator<Item = ((usize, NodeId), f64)> {
        let mut lives: Vec<_> = self.lives.clone().into_iter().collect();
        lives.sort_unstable_by_key(|(_, life)| life.end);
        self.waits.into_iter().map(move |Wait { pid, time, measure, node, period }| {
            let length_ns = time.end - time.start;
            let latest_ns = time.end.saturating_add(length_ns / OVERRUN_DIVISOR);
            let ending = &lives[..lives.partition_point(|(_, life)| life.end <= latest_ns)];
            let ending = ending.iter().rev().take_while(|(_, life)| life.end > time.start);
            let born_ns = self.lives[&pid].start;
            let (mut covered_ns, mut uncovered_end) = (0, time.end);
            let is_younger = |(other, life): &&(u32, Range<u64>)| {
                let is_close = life.start.abs_diff(born_ns) < SIMULTANEOUS_NS;
                if is_close { *other > pid } else { life.start > born_ns }
            };
            for (_, life) in ending.filter(is_younger) {
                let start = life.start.max(time.start);
                covered_ns += life.end.min(uncovered_end).saturating_sub(start);
                uncovered_end = uncovered_end.min(start);
            }
            ((measure, node), period as f64 * covered_ns as f64 / length_ns.max(1) as f64)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each sleep, given as a pid, a start and an end in milliseconds, the milliseconds of it
    /// that are for another process.
    fn for_others(sleeps: &[(u32, u64, u64)]) -> Vec<f64> {
        let mut wrappers = WrapperWaits::default();
        for &(pid, start, end) in sleeps {
            let (time_ns, period) = (start * 1_000_000, (end - start) * 1_000_000);
            let sleep =
                Sample { time_ns, period, state: State::OffCpu.into(), ..Sample::default() };
            wrappers.see(pid, &sleep);
            wrappers.add(pid, &sleep, (0, 0), end - start);
        }
        wrappers.finish().map(|(_, ms)| ms).collect()
    }

    #[test]
    fn nested_wrappers_leave_only_the_innermost_sleep() {
        assert_eq!(for_others(&[(1, 0, 104), (2, 2, 103), (3, 2, 102)]), [101.0, 100.0, 0.0]);
    }

    #[test]
    fn children_that_overlap_cover_a_wait_once() {
        assert_eq!(for_others(&[(1, 0, 100), (2, 10, 50), (3, 30, 90)])[0], 80.0);
    }

    #[test]
    fn a_sleep_beside_a_process_that_lives_on_counts() {
        assert_eq!(for_others(&[(1, 0, 100), (1, 100, 200), (2, 10, 900)]), [0.0; 3]);
    }
}
