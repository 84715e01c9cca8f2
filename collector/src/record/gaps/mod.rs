//! Finds the time of each thread that neither a sample nor a wait stands for, and writes it as gaps.
//!
//! Context switches tell when each thread was on a CPU. An inherited clock misses three parts of
//! that time: its ticks in a kernel that it may not sample, what is left of a period when a thread
//! exits, and lost samples. A clock on whole CPUs misses only the last.

mod balance;
mod coverage;
mod rate;
mod teardown;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use balance::Balances;
pub(super) use coverage::{Coverage, SampledClock};
use perfpipe_formats::CycleClock;
use perfpipe_formats::raw::{Comm, Fork, Gap, LossWindows, Record, Sample, Switch};
use rate::RecentTime;
pub(super) use rate::{RateControl, SPEED_UP};
use rustc_hash::FxHashMap;
pub(super) use teardown::Teardown;
use timeline::{Activity, Timeline};

use crate::clock::Clock;
use crate::target::tasks::Stat;

/// How often the gaps of live threads are written, which is how late a live view shows them.
const SETTLE_EVERY_NS: u64 = 500_000_000;
/// A thread still has records for a moment after its exit record.
const AFTERLIFE_NS: u64 = 1_000_000_000;

/// Follows the records of a recording in time order.
pub(crate) struct GapFinder {
    coverage: Coverage,
    clock: Clock,
    start_ns: u64,
    threads: FxHashMap<u32, Timeline>,
    windows: LossWindows,
    cycles: CycleClock,
    balances: Balances,
    settled_ns: u64,
    /// When the clock is going to change its period, and to what.
    periods: VecDeque<(u64, u64)>,
    /// An exit record may be missing.
    has_lost_side_band: bool,
}

impl GapFinder {
    pub(crate) fn new(coverage: Coverage, clock: Clock, start_ns: u64) -> Self {
        Self {
            coverage,
            clock,
            start_ns,
            threads: FxHashMap::default(),
            windows: LossWindows::default(),
            cycles: CycleClock::default(),
            balances: Balances::new(coverage),
            settled_ns: start_ns,
            periods: VecDeque::new(),
            has_lost_side_band: false,
        }
    }

    /// A thread that was on a CPU when sampling began has no switch to say so.
    pub(crate) fn assume_running(&mut self, pid: u32, tid: u32, cpu: u32) {
        let start_ns = self.start_ns;
        self.thread(pid, tid).begin(Activity::Assumed(cpu), start_ns, 0);
    }

    /// The gaps that have been found since the last call.
    pub(crate) fn take_gaps(&mut self) -> Vec<Gap> {
        std::mem::take(&mut self.balances.gaps)
    }

    /// Takes the next record, which came from the rings of `cpu` if it has one. The gaps that it
    /// completes belong before it in the stream.
    pub(crate) fn follow(&mut self, record: &Record, cpu: Option<u32>) {
        match record {
            Record::Sample(sample) => self.sample(sample),
            Record::Switch(switch) => self.switch(switch),
            Record::Comm(comm) => self.rename(comm, cpu),
            Record::Fork(fork) => self.fork(fork),
            Record::Exit(exit) => self.end_thread(exit.tid, exit.time_ns),
            Record::SwitchesLost(lost) => self.windows.add(lost),
            Record::Lost(lost) if lost.side_band => self.has_lost_side_band = true,
            Record::Lost(lost) => self.balances.count_loss(lost.event, lost.count),
            _ => {}
        }
    }

    /// A ring of samples was full within `window`, which starts no earlier than those before it.
    pub(crate) fn expect_loss(&mut self, window: Range<u64>) {
        self.balances.expect_loss(window);
    }

    /// The processes that have exited so far spent `total_ns` in the kernel after their events
    /// were gone.
    pub(crate) fn add_teardown(&mut self, total_ns: u64) {
        self.balances.add_teardown(total_ns, self.settled_ns);
    }

    /// What [`RateControl`] decides by.
    pub(crate) fn recent(&self) -> Arc<RecentTime> {
        self.balances.recent.clone()
    }

    /// From `time_ns` on, each thread has a clock with another period, which starts afresh.
    pub(crate) fn change_period(&mut self, time_ns: u64, period_ns: u64) {
        self.periods.push_back((time_ns, period_ns));
    }

    /// Says that all records from before `now_ns` have been followed.
    pub(crate) fn reach(&mut self, now_ns: u64) {
        while let Some((time_ns, period_ns)) = self.periods.pop_front_if(|next| next.0 <= now_ns) {
            self.settle_all(time_ns, true);
            self.threads.values_mut().for_each(Timeline::restart_clock);
            self.coverage.clock.iter_mut().for_each(|clock| clock.period_ns = period_ns);
            self.balances.coverage = self.coverage;
        }
        if now_ns < self.settled_ns + SETTLE_EVERY_NS {
            return;
        }
        self.settled_ns = now_ns;
        if self.has_lost_side_band {
            self.look_for_silent_threads(now_ns);
        }
        let gone = self.threads.extract_if(|_, thread| match thread.activity {
            Activity::Exited => thread.since_ns + AFTERLIFE_NS < now_ns,
            _ => thread.gone_by_ns.is_some_and(|gone_by_ns| gone_by_ns < now_ns),
        });
        for (tid, mut thread) in gone {
            self.balances.settle(tid, &mut thread, now_ns, true);
        }
        self.settle_all(now_ns, false);
        self.balances.full_rings.retain(|window| window.end > now_ns);
    }

    /// Ends the recording, in which the kernel counted `cpu_ns` for the target if that is known.
    pub(crate) fn finish(&mut self, end_ns: u64, cpu_ns: Option<u64>) {
        self.settle_all(end_ns, true);
        self.balances.finish(self.start_ns, cpu_ns, !self.windows.is_empty());
    }

    /// `/proc` tells of the present, which the records may be far behind.
    fn look_for_silent_threads(&mut self, now_ns: u64) {
        for (&tid, thread) in &mut self.threads {
            if thread.activity != Activity::Exited
                && thread.gone_by_ns.is_none()
                && thread.last_seen_ns + AFTERLIFE_NS < now_ns
                && Stat::of(tid).is_none()
            {
                thread.gone_by_ns = Some(self.clock.now_ns());
            }
        }
    }

    fn settle_all(&mut self, now_ns: u64, is_final: bool) {
        let lost_ns = self.windows.total_ns(now_ns);
        for (&tid, thread) in &mut self.threads {
            // Only its exit record can tell how long a thread that is gone has lived.
            let is_alive = thread.gone_by_ns.is_none();
            if is_alive {
                thread.advance(now_ns, lost_ns, self.coverage);
            }
            if is_alive || is_final {
                self.balances.settle(tid, thread, now_ns, is_final);
            }
        }
    }

    fn thread(&mut self, pid: u32, tid: u32) -> &mut Timeline {
        self.threads.entry(tid).or_insert_with(|| Timeline::new(pid, self.settled_ns))
    }

    fn sample(&mut self, sample: &Sample) {
        let is_tick = |clock: &SampledClock| clock.event == sample.event && sample.tid != 0;
        let Some(clock) = self.coverage.clock.filter(is_tick) else { return };
        let Sample { pid, tid, cpu, time_ns, period, .. } = *sample;
        let sampled_ns = match clock.counts_cycles {
            true => self.cycles.time_ns(tid, cpu, time_ns, period),
            false => period,
        };
        self.balances.recent.sampled_ns.fetch_add(sampled_ns, Ordering::Relaxed);
        let thread = self.thread(pid, tid);
        thread.sampled_ns += sampled_ns;
        thread.last_seen_ns = time_ns;
    }

    fn switch(&mut self, switch: &Switch) {
        let Switch { pid, tid, cpu, out, .. } = *switch;
        let (time_ns, coverage) = (switch.time_ns.max(self.start_ns), self.coverage);
        if coverage.off_cpu.is_some() {
            // Readers see the switches only under --off-cpu, and must measure cycles as we do.
            self.cycles.switch_out(tid, cpu);
        }
        let lost_ns = self.windows.total_ns(time_ns);
        self.thread(pid, tid).switch(out, cpu, time_ns, lost_ns, coverage);
    }

    fn fork(&mut self, fork: &Fork) {
        // The id's previous owner has lost its exit record.
        self.end_thread(fork.tid, fork.time_ns);
        let mut thread = Timeline::new(fork.pid, fork.time_ns);
        if let Some(parent) = self.threads.get(&fork.parent_tid) {
            thread.names = parent.names.clone();
        }
        if fork.pid == fork.tid {
            thread.names.process = thread.names.thread.clone();
        }
        if self.coverage.sees_only_target && fork.time_ns >= self.start_ns {
            thread.begin(Activity::Waiting, fork.time_ns, self.windows.total_ns(fork.time_ns));
        }
        self.threads.insert(fork.tid, thread);
    }

    fn rename(&mut self, comm: &Comm, cpu: Option<u32>) {
        let Comm { pid, tid, time_ns, exec, .. } = *comm;
        if exec && self.threads.get(&tid).is_some_and(|it| it.activity == Activity::Exited) {
            // The thread that calls exec takes over the id of the first, and its own has no exit.
            let others = self.threads.iter().filter(|(_, thread)| thread.pid == pid);
            for other in others.map(|(&other, _)| other).collect::<Vec<_>>() {
                self.end_thread(other, time_ns);
            }
            self.threads.remove(&tid);
        }
        let process =
            self.threads.get(&pid).filter(|_| pid != tid).map(|it| it.names.process.clone());
        let (lost_ns, coverage) = (self.windows.total_ns(time_ns), self.coverage);
        let thread = self.threads.entry(tid).or_insert_with(|| Timeline::new(pid, self.settled_ns));
        thread.advance(time_ns, lost_ns, coverage);
        self.balances.settle(tid, thread, time_ns, true);
        thread.names.thread = comm.name[..].into();
        thread.names.process = process.unwrap_or_else(|| thread.names.thread.clone());
        // A command's events start within its exec, so it is on a CPU without a switch.
        if let Some(cpu) = cpu.filter(|_| exec && time_ns >= self.start_ns)
            && thread.activity == Activity::Unknown
        {
            thread.begin(Activity::Running(cpu), time_ns, lost_ns);
        }
    }

    fn end_thread(&mut self, tid: u32, time_ns: u64) {
        let is_alive = |thread: &&mut Timeline| thread.activity != Activity::Exited;
        let Some(thread) = self.threads.get_mut(&tid).filter(is_alive) else { return };
        let lost_ns = self.windows.total_ns(time_ns);
        let was_watched = thread.activity != Activity::Unknown;
        thread.exit(time_ns, lost_ns, self.coverage);
        self.balances.settle(tid, thread, time_ns, true);
        if was_watched && thread.pid == tid {
            self.balances.count_exit(tid, thread);
        }
    }
}
