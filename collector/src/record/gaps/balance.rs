//! Sets each thread's time against its samples, and says what the difference was spent on.
//!
//! The kernel may swap the inherited clocks of two threads that switch to each other, so a thread
//! can have more samples than time. Such a surplus is set against the next gaps of the same name.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use perfpipe_formats::named::Gap as Cause;
use perfpipe_formats::raw::Gap;
use rustc_hash::FxHashMap;

use super::coverage::Coverage;
use super::rate::RecentTime;
use super::timeline::{Names, Timeline};

/// Past this many names, their balances start afresh.
const MOST_NAMES: usize = 1 << 14;

/// What is known of all threads of one name.
#[derive(Default)]
struct Balance {
    /// The process and the thread that had the name last.
    latest: (u32, u32),
    /// Sampled time beyond the threads' time, and beyond the whole periods in it.
    surplus_ns: u64,
    surplus_ticks_ns: u64,
    slices: u64,
    /// Processes that have exited since teardown time was last shared out.
    exits: u64,
}

pub(super) struct Balances {
    pub(super) coverage: Coverage,
    pub(super) recent: Arc<RecentTime>,
    by_name: FxHashMap<Names, Balance>,
    pub(super) gaps: Vec<Gap>,
    /// The time of the clock's lost samples according to its counters.
    counted_loss_ns: u64,
    /// When some ring of samples was full, since all threads were last settled.
    pub(super) full_rings: Vec<Range<u64>>,
    written_loss_ns: u64,
    /// The CPU time in all samples and gaps, apart from teardown.
    covered_ns: u64,
    written_teardown_ns: u64,
}

/// Takes `credit` off `debit`, and leaves in `surplus` what there was too much.
fn net(debit: u64, credit: u64, surplus: &mut u64) -> u64 {
    let credit = credit + *surplus;
    *surplus = credit.saturating_sub(debit);
    debit.saturating_sub(credit)
}

impl Balances {
    pub(super) fn new(coverage: Coverage) -> Self {
        Self {
            coverage,
            recent: Arc::default(),
            by_name: FxHashMap::default(),
            gaps: Vec::new(),
            counted_loss_ns: 0,
            full_rings: Vec::new(),
            written_loss_ns: 0,
            covered_ns: 0,
            written_teardown_ns: 0,
        }
    }

    pub(super) fn count_loss(&mut self, event: u32, count: u64) {
        if let Some(clock) = self.coverage.clock.filter(|clock| clock.event == event) {
            self.counted_loss_ns += count.saturating_mul(clock.period_ns);
        }
    }

    pub(super) fn expect_loss(&mut self, window: Range<u64>) {
        match self.full_rings.last_mut().filter(|last| last.end >= window.start) {
            Some(last) => last.end = last.end.max(window.end),
            None => self.full_rings.push(window),
        }
    }

    /// The most that a thread may have lost between two times. The counters tell of a loss late.
    fn possible_loss_ns(&self, since_ns: u64, now_ns: u64) -> u64 {
        let overlap = |it: &Range<u64>| it.end.min(now_ns).saturating_sub(it.start.max(since_ns));
        let counted_ns = self.counted_loss_ns.saturating_sub(self.written_loss_ns);
        counted_ns.max(self.full_rings.iter().map(overlap).sum())
    }

    pub(super) fn count_exit(&mut self, tid: u32, thread: &Timeline) {
        self.balance(tid, thread).exits += 1;
    }

    fn balance(&mut self, tid: u32, thread: &Timeline) -> &mut Balance {
        if self.by_name.len() > MOST_NAMES {
            self.by_name.clear();
        }
        let balance = self.by_name.entry(thread.names.clone()).or_default();
        balance.latest = (thread.pid, tid);
        balance
    }

    /// Writes the gaps of a thread up to `now_ns`. Unless `is_final`, later ticks may still cover
    /// its partial periods under the same name.
    pub(super) fn settle(&mut self, tid: u32, thread: &mut Timeline, now_ns: u64, is_final: bool) {
        let (due_ns, unknown_ns) = (take(&mut thread.due_ns), take(&mut thread.unknown_ns));
        let (sampled_ns, slices) = (take(&mut thread.sampled_ns), take(&mut thread.slices));
        let since_ns = std::mem::replace(&mut thread.settled_ns, now_ns);
        let written_ns = thread.written_partial_ns;
        if is_final {
            thread.written_partial_ns = thread.partial_ns();
        }
        let partial_ns = thread.written_partial_ns;
        if [due_ns, unknown_ns, sampled_ns, slices] == [0; 4] && partial_ns == written_ns {
            return;
        }
        let gap = Gap { since_ns, pid: thread.pid, tid, ..Gap::default() };
        // The samples go to the time that is known to be on a CPU first.
        let unknown_ns = unknown_ns.saturating_sub(sampled_ns.saturating_sub(due_ns));
        if let Some(event) = self.coverage.off_cpu {
            self.push(Gap { event, length_ns: unknown_ns, ..gap.clone() }, Cause::Lost);
        }
        let Some(clock) = self.coverage.clock else { return };
        let (mut missing_ns, mut ticks_ns) = (due_ns.saturating_sub(sampled_ns), u64::MAX);
        if clock.is_inherited {
            let balance = self.balance(tid, thread);
            balance.slices += slices;
            missing_ns = net(due_ns + partial_ns, sampled_ns + written_ns, &mut balance.surplus_ns);
            ticks_ns = net(due_ns, sampled_ns, &mut balance.surplus_ticks_ns);
        }
        let ticks_ns = ticks_ns.min(missing_ns);
        let lost_ns = ticks_ns.min(self.possible_loss_ns(since_ns, now_ns));
        self.written_loss_ns += lost_ns;
        let gap = |length_ns| Gap { event: clock.event, length_ns, ..gap.clone() };
        self.push(gap(lost_ns), Cause::Lost);
        // A clock on whole CPUs gives a thread too many samples as often as too few.
        if clock.is_inherited {
            let kernel_ns = if clock.misses_kernel { ticks_ns - lost_ns } else { 0 };
            self.push(gap(kernel_ns), Cause::Kernel);
            self.push(gap(missing_ns - lost_ns - kernel_ns), Cause::Unsampled);
            self.recent.unsampled_ns.fetch_add(missing_ns - ticks_ns, Ordering::Relaxed);
            self.covered_ns += sampled_ns + missing_ns;
        }
    }

    pub(super) fn add_teardown(&mut self, total_ns: u64, since_ns: u64) {
        let new_ns = total_ns.saturating_sub(self.written_teardown_ns);
        let exits = |balance: &mut Balance| take(&mut balance.exits);
        if new_ns > 0 && self.share_out(new_ns, since_ns, self.cause_in_kernel(), exits) {
            self.written_teardown_ns = total_ns;
        }
    }

    pub(super) fn finish(&mut self, since_ns: u64, cpu_ns: Option<u64>, has_lost_switches: bool) {
        let Some(clock) = self.coverage.clock else { return };
        if !clock.is_inherited && !has_lost_switches {
            let length_ns = self.counted_loss_ns.saturating_sub(self.written_loss_ns);
            self.push(
                Gap { since_ns, event: clock.event, length_ns, ..Gap::default() },
                Cause::Lost,
            );
        }
        // Under --off-cpu the rest is in the waits and in the windows of lost switches already.
        if let Some(cpu_ns) =
            cpu_ns.filter(|_| clock.is_inherited && self.coverage.off_cpu.is_none())
        {
            let cause = if has_lost_switches { Cause::Lost } else { self.cause_in_kernel() };
            self.share_out(cpu_ns.saturating_sub(self.covered_ns), since_ns, cause, |it| it.slices);
        }
    }

    fn cause_in_kernel(&self) -> Cause {
        let misses_kernel = self.coverage.clock.is_some_and(|clock| clock.misses_kernel);
        if misses_kernel { Cause::Kernel } else { Cause::Unsampled }
    }

    /// Divides time that is known only in total among the names, in proportion to `weigh`. Gives
    /// `false` if no name has weight.
    fn share_out(
        &mut self,
        total_ns: u64,
        since_ns: u64,
        cause: Cause,
        mut weigh: impl FnMut(&mut Balance) -> u64,
    ) -> bool {
        let event = self.coverage.clock.map_or(0, |clock| clock.event);
        let weighed =
            self.by_name.iter_mut().map(|(names, it)| (weigh(it), names.clone(), it.latest));
        let weighed: Vec<_> = weighed.filter(|(weight, ..)| *weight > 0).collect();
        let all: u64 = weighed.iter().map(|(weight, ..)| weight).sum();
        for (weight, names, (pid, tid)) in weighed {
            let length_ns = (u128::from(total_ns) * u128::from(weight) / u128::from(all)) as u64;
            let (name, process_name) = (names.thread.to_vec(), names.process.to_vec());
            self.push(
                Gap { since_ns, event, pid, tid, length_ns, cause: 0, name, process_name },
                cause,
            );
        }
        all > 0
    }

    fn push(&mut self, gap: Gap, cause: Cause) {
        if gap.length_ns > 0 {
            self.gaps.push(Gap { cause: cause.into(), ..gap });
        }
    }
}
