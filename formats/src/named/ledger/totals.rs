//! The figures of a ledger, and how those of several streams add up.

use std::collections::BTreeMap;
use std::fmt;

use super::weights::{Flaw, Share, Weights};
use crate::text::counted;
use crate::{Event, Setup};

/// Streams can repeat a notice without end; this many distinct ones are kept.
const KEPT_NOTICES: usize = 200;

/// The totals of one or more named streams. Its `Display` is one line.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Ledger {
    /// Samples delivered: the sum of `user`, `kernel`, `guest` and `idle`. Gaps are no samples.
    pub samples: u64,
    /// Those taken in a program.
    pub user: u64,
    /// Those taken in the kernel, waits included.
    pub kernel: u64,
    /// Those taken in a virtual machine.
    pub guest: u64,
    /// Those taken in the idle task.
    pub idle: u64,
    /// How many of `kernel` are waits off the CPU.
    pub off_cpu: u64,
    /// How many of those were short and not sampled, and have the stack of one that was.
    pub borrowed_stacks: u64,
    /// Samples that were dropped, and so are not among `samples`.
    pub lost: u64,
    /// How many of `lost` the collector dropped because its reader fell behind.
    pub lost_in_queue: u64,
    /// Dropped records that described processes and were not samples.
    pub lost_side_band: u64,
    /// How often the kernel paused an event.
    pub throttled: u64,
    /// Ticks of a clock at which the kernel took no sample because its timer ran late.
    pub skipped: u64,
    /// Samples whose stack stops short of its root.
    pub truncated: u64,
    /// The same by reason.
    pub truncated_by_reason: BTreeMap<&'static str, u64>,
    /// Samples, other than idle ones, whose innermost frame has no symbol.
    pub unnamed: u64,
    /// The same by that frame's module.
    pub unnamed_by_module: BTreeMap<String, u64>,
    /// All CPU time in the profile: that of samples, gaps and lost samples, but not idle time.
    pub cpu_ns: u64,
    /// How much of it has no stack, because no tick fell in it or the kernel was not sampled.
    pub unsampled_ns: u64,
    /// How much of `unsampled_ns` was in the kernel, which the recorder was not allowed to sample.
    pub unseen_kernel_ns: u64,
    /// The streams' lengths, added up.
    pub duration_ns: u64,
    /// How many streams there are.
    pub streams: u64,
    /// What cut the first incomplete stream short, if there is one.
    pub cut: Option<String>,
    /// The totals of each event, by name, in order of appearance.
    pub events: Vec<EventLedger>,
    /// What the recorder and the symbolizer had to say.
    pub notices: Vec<String>,
    /// What any of the streams was made with, which advice does not propose again.
    #[serde(skip)]
    pub(super) setup: Setup,
    /// A stream was recorded by perf, whose flags differ from pcollect's.
    #[serde(skip)]
    pub(super) is_from_perf: bool,
    /// Where each name and unit is in `events`.
    #[serde(skip)]
    row_by_event: BTreeMap<(String, String), usize>,
}

/// The totals of one event.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct EventLedger {
    /// The event's name.
    pub event: String,
    /// The unit of `period` and `count`.
    pub unit: String,
    /// Samples delivered.
    pub samples: u64,
    /// Samples dropped.
    pub lost: u64,
    /// The periods of the delivered samples, added up.
    pub period: u64,
    /// What the counter itself read; 0 if the recording does not say.
    pub count: u64,
    /// How long it was enabled.
    pub enabled_ns: u64,
    /// How much of that time it had a counter.
    pub running_ns: u64,
    /// How the event was recorded in the first stream that has it.
    #[serde(skip)]
    pub(super) description: Event,
    /// It is a stream's main clock, or time off the CPU. All such events make one flame graph.
    #[serde(skip)]
    pub(super) is_time: bool,
    #[serde(skip)]
    pub(super) weights: Weights,
}

pub(super) fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

impl Ledger {
    /// Adds the totals of other streams.
    pub fn merge(&mut self, other: &Self) {
        for (total, amount) in [
            (&mut self.samples, other.samples),
            (&mut self.user, other.user),
            (&mut self.kernel, other.kernel),
            (&mut self.guest, other.guest),
            (&mut self.idle, other.idle),
            (&mut self.off_cpu, other.off_cpu),
            (&mut self.borrowed_stacks, other.borrowed_stacks),
            (&mut self.lost, other.lost),
            (&mut self.lost_in_queue, other.lost_in_queue),
            (&mut self.lost_side_band, other.lost_side_band),
            (&mut self.throttled, other.throttled),
            (&mut self.skipped, other.skipped),
            (&mut self.truncated, other.truncated),
            (&mut self.unnamed, other.unnamed),
            (&mut self.cpu_ns, other.cpu_ns),
            (&mut self.unsampled_ns, other.unsampled_ns),
            (&mut self.unseen_kernel_ns, other.unseen_kernel_ns),
            (&mut self.duration_ns, other.duration_ns),
            (&mut self.streams, other.streams),
        ] {
            add(total, amount);
        }
        for (reason, count) in &other.truncated_by_reason {
            *self.truncated_by_reason.entry(reason).or_default() += count;
        }
        for (module, count) in &other.unnamed_by_module {
            *self.unnamed_by_module.entry(module.clone()).or_default() += count;
        }
        for event in &other.events {
            let row = self.row(&event.description);
            let row = &mut self.events[row];
            add(&mut row.samples, event.samples);
            add(&mut row.lost, event.lost);
            add(&mut row.period, event.period);
            add(&mut row.count, event.count);
            add(&mut row.enabled_ns, event.enabled_ns);
            add(&mut row.running_ns, event.running_ns);
            row.is_time |= event.is_time;
            row.weights.merge(&event.weights);
        }
        self.setup.merge(other.setup);
        self.is_from_perf |= other.is_from_perf;
        other.notices.iter().for_each(|notice| self.note(notice));
        self.mark_cut(other.cut.as_deref().unwrap_or_default());
    }

    /// Records that input is missing because of `cause`, unless that is empty.
    pub fn mark_cut(&mut self, cause: &str) {
        if self.cut.is_none() && !cause.is_empty() {
            self.cut = Some(cause.to_owned());
        }
    }

    /// The share of the profile's weight that has `flaw`. Events that do not add up make separate
    /// flame graphs, and the share is that of the graph where it is highest.
    pub fn share(&self, flaw: Flaw<'_>) -> Share<'_> {
        let share = |part: f64, whole: f64, event| Share {
            // An empty sum is -0.
            percent: if part > 0.0 { 100.0 * part / whole } else { 0.0 },
            event,
        };
        let timed = || self.events.iter().filter(|row| row.is_time).map(|row| &row.weights);
        let (part, whole) = (timed().map(|w| w.of(flaw)).sum(), timed().map(Weights::whole).sum());
        let others = self.events.iter().filter(|row| !row.is_time);
        others
            .map(|row| share(row.weights.of(flaw), row.weights.whole(), Some(row.event.as_str())))
            .fold(share(part, whole, None), |a, b| if b.percent > a.percent { b } else { a })
    }

    /// The index in `events` of the row for `event`, which is added if it is new.
    pub(super) fn row(&mut self, event: &Event) -> usize {
        *self.row_by_event.entry((event.name.clone(), event.unit.clone())).or_insert_with(|| {
            self.events.push(EventLedger {
                event: event.name.clone(),
                unit: event.unit.clone(),
                description: event.clone(),
                ..EventLedger::default()
            });
            self.events.len() - 1
        })
    }

    pub(super) fn note(&mut self, text: &str) {
        if self.notices.len() < KEPT_NOTICES && !self.notices.iter().any(|known| known == text) {
            self.notices.push(text.to_owned());
        }
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, kernel, guest, idle, lost, throttled, truncated, unnamed, .. } = self;
        write!(
            f,
            "{} ({user} user, {kernel} kernel, {guest} guest, {idle} idle), {lost} lost, \
             {throttled} throttled, {truncated} truncated, {unnamed} unnamed",
            counted(self.samples, "sample")
        )?;
        if self.skipped > 0 {
            write!(f, ", {} skipped by the kernel", counted(self.skipped, "tick"))?;
        }
        if self.borrowed_stacks > 0 {
            write!(f, ", {} with a sampled stack", counted(self.borrowed_stacks, "short wait"))?;
        }
        let (unsampled_ms, cpu_ms) = (self.unsampled_ns / 1_000_000, self.cpu_ns / 1_000_000);
        if unsampled_ms > 0 {
            write!(f, ", {unsampled_ms} of {cpu_ms} ms of CPU time unsampled")?;
        }
        Ok(())
    }
}
