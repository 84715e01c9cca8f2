//! Adds up what one thread has done since its gaps were last written.

use std::sync::Arc;

use super::coverage::Coverage;

/// What a thread is doing, as far as its records tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    /// It has not switched yet.
    Unknown,
    /// `/proc` had it running or runnable on this CPU when sampling began.
    Assumed(u32),
    Running(u32),
    Waiting,
    Exited,
}

/// A thread's name, and its process's.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Names {
    pub(super) thread: Arc<[u8]>,
    pub(super) process: Arc<[u8]>,
}

pub(super) struct Timeline {
    pub(super) pid: u32,
    pub(super) names: Names,
    pub(super) activity: Activity,
    /// Up to here the activity has been added up.
    pub(super) since_ns: u64,
    /// The total length of the windows of lost switches at `since_ns`.
    lost_before_ns: u64,
    pub(super) last_seen_ns: u64,
    /// When `/proc` was found to lack it. Its exit record is either lost or from before then.
    pub(super) gone_by_ns: Option<u64>,
    /// When its gaps were last written.
    pub(super) settled_ns: u64,
    /// Time on a CPU for which the clock should have ticked.
    pub(super) due_ns: u64,
    /// By CPU, the time towards an inherited clock's next tick.
    partial_periods: Vec<(u32, u64)>,
    /// How much of the partial periods has been written as a gap already, under an earlier name.
    pub(super) written_partial_ns: u64,
    pub(super) sampled_ns: u64,
    /// Under `--off-cpu`, time in which it may have run or waited, since switches were lost.
    pub(super) unknown_ns: u64,
    /// How often it got a CPU.
    pub(super) slices: u64,
}

impl Timeline {
    pub(super) fn new(pid: u32, now_ns: u64) -> Self {
        Self {
            pid,
            names: Names::default(),
            activity: Activity::Unknown,
            since_ns: now_ns,
            lost_before_ns: 0,
            last_seen_ns: now_ns,
            gone_by_ns: None,
            settled_ns: now_ns,
            due_ns: 0,
            partial_periods: Vec::new(),
            written_partial_ns: 0,
            sampled_ns: 0,
            unknown_ns: 0,
            slices: 0,
        }
    }

    pub(super) fn partial_ns(&self) -> u64 {
        self.partial_periods.iter().map(|(_, ns)| ns).sum()
    }

    /// Forgets the partial periods, which must have been written as a gap.
    pub(super) fn restart_clock(&mut self) {
        self.partial_periods.clear();
        self.written_partial_ns = 0;
    }

    /// `lost_ns` is here, as everywhere, the total length of the windows up to `now_ns`.
    pub(super) fn begin(&mut self, activity: Activity, now_ns: u64, lost_ns: u64) {
        (self.activity, self.since_ns, self.lost_before_ns) = (activity, now_ns, lost_ns);
        (self.last_seen_ns, self.gone_by_ns) = (now_ns, None);
    }

    /// Adds up the current activity until `now_ns`.
    pub(super) fn advance(&mut self, now_ns: u64, lost_ns: u64, coverage: Coverage) {
        let Some(length_ns) = now_ns.checked_sub(self.since_ns) else { return };
        let unknown_ns = lost_ns.saturating_sub(self.lost_before_ns).min(length_ns);
        match self.activity {
            Activity::Unknown | Activity::Exited => return,
            Activity::Waiting => {}
            Activity::Assumed(cpu) | Activity::Running(cpu) => {
                self.run(cpu, length_ns - unknown_ns, coverage);
            }
        }
        if coverage.off_cpu.is_some() {
            self.unknown_ns += unknown_ns;
        }
        (self.since_ns, self.lost_before_ns) = (now_ns, lost_ns);
    }

    pub(super) fn switch(&mut self, out: bool, cpu: u32, now_ns: u64, lost_ns: u64, of: Coverage) {
        match (self.activity, out) {
            (Activity::Exited, _) => return,
            // It was waiting for the CPU.
            (Activity::Assumed(_), false) => {}
            // Its switch out was lost, and no wait stands for the time since.
            (Activity::Running(_), false) if of.off_cpu.is_some() => {
                self.unknown_ns += now_ns.saturating_sub(self.since_ns);
            }
            (Activity::Running(_), false) => {}
            (Activity::Assumed(_) | Activity::Running(_), true)
            | (Activity::Unknown | Activity::Waiting, _) => self.advance(now_ns, lost_ns, of),
        }
        self.slices += u64::from(!out);
        self.begin(if out { Activity::Waiting } else { Activity::Running(cpu) }, now_ns, lost_ns);
    }

    pub(super) fn exit(&mut self, now_ns: u64, lost_ns: u64, coverage: Coverage) {
        self.advance(now_ns, lost_ns, coverage);
        self.begin(Activity::Exited, now_ns, lost_ns);
    }

    fn run(&mut self, cpu: u32, length_ns: u64, coverage: Coverage) {
        let Some(clock) = coverage.clock else { return };
        if !clock.is_inherited {
            self.due_ns += length_ns;
            return;
        }
        let known = self.partial_periods.iter().position(|&(known, _)| known == cpu);
        let index = known.unwrap_or_else(|| {
            self.partial_periods.push((cpu, 0));
            self.partial_periods.len() - 1
        });
        let partial_ns = &mut self.partial_periods[index].1;
        let total_ns = *partial_ns + length_ns;
        *partial_ns = total_ns % clock.period_ns;
        self.due_ns += total_ns - *partial_ns;
    }
}
