//! Accounts for every sample of a profile: delivered, lost, cut short or unnamed.

mod advice;

use std::collections::BTreeMap;

use crate::named::{Item, Mode, Sample, State, Tables};

/// Streams can repeat a notice without end; this many distinct ones are kept.
const KEPT_NOTICES: usize = 200;

/// The totals of one or more named streams. Its `Display` is one line.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Ledger {
    /// Samples delivered: the sum of `user`, `kernel`, `guest` and `idle`.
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
    /// CPU time in the kernel that an unprivileged recording could not sample.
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
    /// Where each event of the current stream is in `events`; internal events are nowhere.
    #[serde(skip)]
    rows: Vec<Option<usize>>,
    /// Where each name and unit is in `events`.
    #[serde(skip)]
    row_by_event: BTreeMap<(String, String), usize>,
    /// Samples by innermost frame, whose name may still change.
    #[serde(skip)]
    leaves: Vec<u64>,
}

/// The totals of one event.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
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
}

fn add(total: &mut u64, amount: u64) {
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
            (&mut self.lost, other.lost),
            (&mut self.lost_in_queue, other.lost_in_queue),
            (&mut self.lost_side_band, other.lost_side_band),
            (&mut self.throttled, other.throttled),
            (&mut self.skipped, other.skipped),
            (&mut self.truncated, other.truncated),
            (&mut self.unnamed, other.unnamed),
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
            let row = self.row(&event.event, &event.unit);
            let row = &mut self.events[row];
            add(&mut row.samples, event.samples);
            add(&mut row.lost, event.lost);
            add(&mut row.period, event.period);
            add(&mut row.count, event.count);
            add(&mut row.enabled_ns, event.enabled_ns);
            add(&mut row.running_ns, event.running_ns);
        }
        other.notices.iter().for_each(|notice| self.note(notice));
        self.mark_cut(other.cut.as_deref().unwrap_or_default());
    }

    /// Records that input is missing because of `cause`, unless that is empty.
    pub fn mark_cut(&mut self, cause: &str) {
        if self.cut.is_none() && !cause.is_empty() {
            self.cut = Some(cause.to_owned());
        }
    }

    pub(crate) fn enter(&mut self, item: Item<'_>, tables: &Tables) {
        match item {
            Item::Start => {
                self.streams += 1;
                let events = tables.header().events.iter();
                self.rows =
                    events.map(|e| (!e.internal).then(|| self.row(&e.name, &e.unit))).collect();
            }
            Item::Sample(sample) => self.enter_sample(sample, tables),
            Item::Lost(lost) => match self.rows[lost.event as usize] {
                Some(row) if !lost.side_band => {
                    add(&mut self.lost, lost.count);
                    add(&mut self.lost_in_queue, if lost.in_queue { lost.count } else { 0 });
                    add(&mut self.events[row].lost, lost.count);
                }
                _ => add(&mut self.lost_side_band, lost.count),
            },
            Item::Throttle(_) => self.throttled += 1,
            Item::Total(total) => {
                add(&mut self.unseen_kernel_ns, total.unseen_kernel_ns);
                add(&mut self.skipped, total.skipped);
                if let Some(row) = self.rows[total.event as usize] {
                    add(&mut self.events[row].count, total.count);
                    add(&mut self.events[row].enabled_ns, total.enabled_ns);
                    add(&mut self.events[row].running_ns, total.running_ns);
                }
            }
            Item::Notice(notice) => self.note(&notice.text),
            Item::Forget => self.count_unnamed(tables),
            Item::End(end) => {
                add(&mut self.duration_ns, end.time_ns.saturating_sub(tables.header().start_ns));
                self.mark_cut(&end.cut);
            }
            Item::Switch(_) => {}
        }
    }

    fn enter_sample(&mut self, sample: &Sample, tables: &Tables) {
        self.samples += 1;
        *match sample.mode() {
            Mode::User => &mut self.user,
            Mode::Kernel => &mut self.kernel,
            Mode::Guest => &mut self.guest,
            Mode::Idle => &mut self.idle,
        } += 1;
        self.off_cpu += u64::from(sample.state() != State::Cpu);
        if let Some(row) = self.rows[sample.event as usize] {
            self.events[row].samples += 1;
            add(&mut self.events[row].period, sample.period);
        }
        if sample.is_truncated() {
            self.truncated += 1;
            *self.truncated_by_reason.entry(sample.end_name()).or_default() += 1;
        }
        if sample.mode() != Mode::Idle {
            self.leaves.resize(tables.frame_count(), 0);
            self.leaves[tables.leaf(sample.stack) as usize] += 1;
        }
    }

    fn count_unnamed(&mut self, tables: &Tables) {
        for (count, id) in std::mem::take(&mut self.leaves).into_iter().zip(0..) {
            let frame = tables.frame(id);
            if count > 0 && frame.unnamed {
                self.unnamed += count;
                let module = tables.module_name(frame.module).to_owned();
                *self.unnamed_by_module.entry(module).or_default() += count;
            }
        }
    }

    fn row(&mut self, name: &str, unit: &str) -> usize {
        *self.row_by_event.entry((name.to_owned(), unit.to_owned())).or_insert_with(|| {
            let (event, unit) = (name.to_owned(), unit.to_owned());
            self.events.push(EventLedger { event, unit, ..EventLedger::default() });
            self.events.len() - 1
        })
    }

    fn note(&mut self, text: &str) {
        if self.notices.len() < KEPT_NOTICES && !self.notices.iter().any(|known| known == text) {
            self.notices.push(text.to_owned());
        }
    }
}
