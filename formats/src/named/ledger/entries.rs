//! Enters the records of named streams into a ledger.

use rustc_hash::FxHashMap;

use super::totals::{Ledger, add};
use crate::named::definitions::FrameId;
use crate::named::item::Item;
use crate::named::sample::{Gap, Mode, Sample, State};
use crate::named::tables::Tables;
use crate::named::timer::Timer;
use crate::{EventKind, Header, Lost, Total};

/// Keeps a ledger up to date while streams are read or written.
#[derive(Default)]
pub(crate) struct Accountant {
    pub(crate) ledger: Ledger,
    /// By event of the current stream; internal events have none.
    accounts: Vec<Option<EventAccount>>,
    timer: Timer,
    /// Whether the current stream gives its unsampled time in the kernel as gaps.
    has_kernel_gaps: bool,
    /// The samples and the weight of each innermost frame that may end up unnamed, by row.
    leaves: FxHashMap<(FrameId, usize), (u64, f64)>,
}

/// One event of the current stream.
#[derive(Default)]
struct EventAccount {
    /// Its index in [`Ledger::events`].
    row: usize,
    is_main_clock: bool,
    /// Idle samples are among these, and have no weight.
    samples: u64,
    weight: f64,
    /// Lost samples that no gap stands for.
    unweighed_lost: u64,
}

impl Accountant {
    pub(crate) fn enter(&mut self, item: Item<'_>, tables: &Tables) {
        match item {
            Item::Start => self.start(tables.header()),
            Item::Sample(sample) => self.sample(sample, tables),
            Item::Switch(switch) => self.timer.switch(switch, tables),
            Item::Lost(lost) => self.lost(lost, tables),
            Item::Throttle(_) => self.ledger.throttled += 1,
            Item::Total(total) => self.total(total, tables),
            Item::Notice(notice) => self.ledger.note(&notice.text),
            Item::Forget => self.count_unnamed(tables),
            Item::End(end) => {
                self.weigh_losses(tables.header());
                let duration_ns = end.time_ns.saturating_sub(tables.header().start_ns);
                add(&mut self.ledger.duration_ns, duration_ns);
                self.ledger.mark_cut(&end.cut);
            }
        }
    }

    /// The gap that `total` stands for in a stream that has no gaps of its own for the kernel.
    pub(crate) fn implied_gap(&self, total: &Total, tables: &Tables) -> Option<Sample> {
        let is_implied = !self.has_kernel_gaps && tables.event(total.event).measures_time();
        (is_implied && total.unseen_kernel_ns > 0).then(|| Sample {
            time_ns: tables.header().start_ns,
            event: total.event,
            period: total.unseen_kernel_ns,
            mode: Mode::Kernel.into(),
            gap: Gap::Kernel.into(),
            ..Sample::default()
        })
    }

    fn start(&mut self, header: &Header) {
        self.ledger.streams += 1;
        self.ledger.setup.merge(header.setup());
        self.ledger.is_from_perf |= header.producer.starts_with("perf ");
        self.timer = Timer::new(header);
        self.has_kernel_gaps = header.events.iter().any(|event| event.reports_gaps);
        let main_clock = header.events.iter().find(|event| event.is_cpu_clock());
        let accounts = header.events.iter().map(|event| {
            let row = (!event.internal).then(|| self.ledger.row(event))?;
            let is_main_clock = main_clock.is_some_and(|clock| clock.counter() == event.counter());
            self.ledger.events[row].is_time |= is_main_clock || event.kind() == EventKind::OffCpu;
            Some(EventAccount { row, is_main_clock, ..EventAccount::default() })
        });
        self.accounts = accounts.collect();
    }

    fn sample(&mut self, sample: &Sample, tables: &Tables) {
        let weight = self.timer.time_ns(sample, tables).unwrap_or(sample.period).max(1);
        if sample.is_gap() {
            self.has_kernel_gaps |= sample.gap() == Gap::Kernel;
            return self.gap(sample);
        }
        let ledger = &mut self.ledger;
        ledger.samples += 1;
        *match sample.mode() {
            Mode::User => &mut ledger.user,
            Mode::Kernel => &mut ledger.kernel,
            Mode::Guest => &mut ledger.guest,
            Mode::Idle => &mut ledger.idle,
        } += 1;
        ledger.off_cpu += u64::from(sample.state() != State::Cpu);
        ledger.borrowed_stacks += u64::from(sample.has_borrowed_stack);
        if sample.is_truncated() {
            ledger.truncated += 1;
            *ledger.truncated_by_reason.entry(sample.end_name()).or_default() += 1;
        }
        let Some(account) = &mut self.accounts[sample.event as usize] else { return };
        let row = &mut ledger.events[account.row];
        row.samples += 1;
        account.samples += 1;
        add(&mut row.period, sample.period);
        if sample.mode() == Mode::Idle {
            return;
        }
        if account.is_main_clock && sample.state() == State::Cpu {
            add(&mut ledger.cpu_ns, weight);
        }
        let weight = weight as f64;
        account.weight += weight;
        row.weights.sampled += weight;
        if sample.is_truncated() {
            *row.weights.truncated.entry(sample.end_name()).or_default() += weight;
        }
        // The time of an interpreter's loop is its script's, whether the loop has a name or not.
        let shown = tables.frames(sample.stack).find(|&id| !tables.frame(id).interpreter);
        let leaf = shown.unwrap_or(0);
        if tables.frame(leaf).unnamed || tables.frame(leaf).provisional {
            let sums = self.leaves.entry((leaf, account.row)).or_default();
            *sums = (sums.0 + 1, sums.1 + weight);
        }
    }

    fn gap(&mut self, gap: &Sample) {
        let account = self.accounts[gap.event as usize].as_ref();
        let Some(account) = account.filter(|_| gap.mode() != Mode::Idle) else { return };
        let (is_unsampled, is_kernel) = match gap.gap() {
            Gap::None | Gap::Lost => (false, false),
            Gap::Unsampled => (true, false),
            Gap::Kernel => (true, true),
        };
        let Ledger { events, cpu_ns, unsampled_ns, unseen_kernel_ns, .. } = &mut self.ledger;
        let (weights, weight) = (&mut events[account.row].weights, gap.period as f64);
        *if is_unsampled { &mut weights.unsampled } else { &mut weights.lost } += weight;
        weights.kernel_not_sampled += if is_kernel { weight } else { 0.0 };
        if account.is_main_clock && gap.state() == State::Cpu {
            add(cpu_ns, gap.period);
            add(unsampled_ns, if is_unsampled { gap.period } else { 0 });
            add(unseen_kernel_ns, if is_kernel { gap.period } else { 0 });
        }
    }

    fn lost(&mut self, lost: &Lost, tables: &Tables) {
        let ledger = &mut self.ledger;
        match &mut self.accounts[lost.event as usize] {
            Some(account) if !lost.side_band => {
                add(&mut ledger.lost, lost.count);
                add(&mut ledger.lost_in_queue, if lost.in_queue { lost.count } else { 0 });
                add(&mut ledger.events[account.row].lost, lost.count);
                if !tables.event(lost.event).reports_gaps {
                    add(&mut account.unweighed_lost, lost.count);
                }
            }
            _ => add(&mut ledger.lost_side_band, lost.count),
        }
    }

    fn total(&mut self, total: &Total, tables: &Tables) {
        if let Some(gap) = self.implied_gap(total, tables) {
            self.gap(&gap);
        }
        add(&mut self.ledger.skipped, total.skipped);
        if let Some(account) = &self.accounts[total.event as usize] {
            let row = &mut self.ledger.events[account.row];
            add(&mut row.count, total.count);
            add(&mut row.enabled_ns, total.enabled_ns);
            add(&mut row.running_ns, total.running_ns);
        }
    }

    /// A lost sample that no gap stands for is taken to be like the mean one of its event.
    fn weigh_losses(&mut self, header: &Header) {
        for (account, event) in self.accounts.drain(..).zip(&header.events) {
            let Some(account) = account else { continue };
            let mean = match account.samples {
                0 => event.nominal_time_ns().unwrap_or(event.period).max(1) as f64,
                samples => account.weight / samples as f64,
            };
            let weight = account.unweighed_lost as f64 * mean;
            self.ledger.events[account.row].weights.lost += weight;
            add(&mut self.ledger.cpu_ns, if account.is_main_clock { weight as u64 } else { 0 });
        }
    }

    fn count_unnamed(&mut self, tables: &Tables) {
        for ((id, row), (count, weight)) in self.leaves.drain() {
            let frame = tables.frame(id);
            if frame.unnamed {
                let (ledger, module) = (&mut self.ledger, tables.module_name(frame.module));
                ledger.unnamed += count;
                *ledger.unnamed_by_module.entry(module.to_owned()).or_default() += count;
                *ledger.events[row].weights.unnamed.entry(module.to_owned()).or_default() += weight;
            }
        }
    }
}
