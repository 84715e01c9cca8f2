//! How long each thread ran, how long it waited for a CPU, and why.

mod recording;
mod task;

use std::cmp::Reverse;
use std::io;

use perfpipe_formats::named::{Item, Tables};
use perfpipe_profile::{Hit, Numbering, Summary, Visitor};
use rustc_hash::FxHashMap;

use self::recording::Recording;
use self::task::{Actor, Cause, Turns};
use super::Coverage;
use super::roster::{Per, Roster, Task};
use super::timing::note_inexactness;
use super::view::{Unanswerable, View, percent};
use crate::table::{Cell, Column, Format, Table};

/// The scheduler view.
#[derive(Default)]
pub struct Sched {
    per: Per,
    roster: Roster,
    /// The names of wakers and preemptors.
    names: Numbering<String>,
    recording: Recording,
    turns: FxHashMap<Task, Turns>,
    shown: u64,
    has_switches: bool,
    lacks_wake_ups: bool,
}

impl Sched {
    /// A view that has seen nothing.
    pub fn new(per: Per) -> Self {
        Self { per, ..Self::default() }
    }

    fn enter(&mut self, hit: Hit<'_>, is_wanted: bool, tables: &Tables) {
        if hit.sample.is_gap() {
            return;
        }
        let task = self.roster.meet(hit.sample.thread, tables);
        let is_used = self.recording.sample((hit.sample, task, is_wanted), &mut self.names, tables);
        self.shown += u64::from(is_used && is_wanted);
    }

    fn describe(&self, actor: Actor) -> String {
        let name = &self.names[actor.name];
        actor.tid.map_or_else(|| name.clone(), |tid| format!("{name} ({tid})"))
    }

    fn cells(&self, turns: &Turns) -> [Cell; 12] {
        let (worst, waker) = (turns.worst, turns.waker());
        let cause = worst.map(|wait| match wait.cause {
            Cause::Woken(actor) => format!("woken by {}", self.describe(actor)),
            Cause::Preempted(Some(actor)) => format!("preempted by {}", self.describe(actor)),
            Cause::Preempted(None) => "preempted".to_owned(),
        });
        let moment = |ns: u64| Cell::Duration(ns).shown_as(format!("{:.3}s", ns as f64 / 1e9));
        let named =
            |actor: Actor| Cell::name(&self.names[actor.name]).shown_as(self.describe(actor));
        [
            Cell::Duration(turns.run_ns),
            Cell::Duration(turns.wait_ns),
            Cell::Percent(percent(turns.wait_ns, turns.wait_ns.saturating_add(turns.run_ns))),
            Cell::Count(turns.switches),
            Cell::Count(turns.preemptions),
            Cell::Count(turns.migrations),
            turns.wait_ns.checked_div(turns.waits).map(Cell::Duration).into(),
            worst.map(|wait| Cell::Duration(wait.ns)).into(),
            worst.map(|wait| moment(wait.start_ns)).into(),
            waker.map(named).into(),
            waker.and_then(|actor| actor.tid).map(|tid| Cell::Integer(tid.into())).into(),
            cause.map(Cell::text).into(),
        ]
    }
}

fn columns() -> [Column; 12] {
    [
        Column::new("run_ns", "Ran"),
        Column::new("wait_ns", "Waited"),
        Column::new("wait_percent", "Wait%"),
        Column::new("switches", "Switches").spare(),
        Column::data("preemptions"),
        Column::new("migrations", "Moves").spare(),
        Column::new("mean_wait_ns", "Mean wait").spare(),
        Column::new("max_wait_ns", "Worst"),
        Column::new("max_wait_at_ns", "At").optional(),
        Column::new("woken_by", "Woken by").optional(),
        Column::data("woken_by_tid"),
        Column::new("max_wait_cause", "Cause of the worst").spare(),
    ]
}

impl Visitor for Sched {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        self.enter(hit, true, tables);
        Ok(())
    }

    /// A thread is woken and given a CPU in other threads' samples.
    fn filtered(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        self.enter(hit, false, tables);
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        self.roster.follow(item, wanted, tables);
        match item {
            Item::Start => self.recording = Recording::new(tables.header()),
            Item::Switch(switch) => {
                self.recording.switch(switch, self.roster.meet(switch.thread, tables), wanted);
            }
            Item::Lost(_) => self.recording.lose_track(),
            Item::End(end) => {
                let recording = std::mem::take(&mut self.recording);
                self.has_switches |= recording.has_switches();
                self.lacks_wake_ups |= recording.has_switches() && !recording.has_wake_ups();
                for (task, turns) in recording.finish(end.time_ns) {
                    self.turns.entry(task.within(self.per)).or_default().merge(turns);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl View for Sched {
    fn table(&self, summary: &Summary, _: Format) -> Result<(Table, Coverage), Unanswerable> {
        // Tracing one command's `sched_switch` shows it leave a CPU, but not get one.
        let sum = |count: fn(&Turns) -> u64| self.turns.values().map(count).sum::<u64>();
        let is_one_sided = 2 * sum(|it| it.unannounced) > sum(|it| it.switches);
        if !self.has_switches || is_one_sided && summary.ledger.lost == 0 {
            let cure = "record every one with `pcollect --sched -- COMMAND`";
            return Err(Unanswerable(format!("the input lacks context switches: {cure}")));
        }
        let coverage = Coverage::showing(summary, self.shown);
        let mut table = coverage.table(Roster::columns(self.per).into_iter().chain(columns()));
        let mut rows: Vec<_> = self.turns.iter().collect();
        rows.sort_by_key(|(task, turns)| (Reverse((turns.wait_ns, turns.run_ns)), **task));
        for (task, turns) in rows {
            table.row(self.roster.group_cells(*task, true).into_iter().chain(self.cells(turns)));
        }
        if self.lacks_wake_ups {
            table.below("Only waits after a preemption are known: --sched also records wake-ups.");
        }
        note_inexactness(false, summary, &mut table);
        Ok((table, coverage))
    }
}
