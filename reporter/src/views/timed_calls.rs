//! What `latency` and `syscalls` share: reading the entries and returns of calls, and their table.

use std::io;

use perfpipe_formats::Header;
use perfpipe_formats::named::{Item, Sample, Tables};
use perfpipe_formats::text::counted;
use perfpipe_profile::{Hit, Summary, Visitor};

use super::coverage::Coverage;
use super::roster::{Per, Roster, Task};
use super::slowest::{CallEntry, Slowest};
use super::timing::{Timing, note_inexactness};
use crate::table::{Cell, Column, Table};

/// Pairs the entries of one kind of call with their returns.
pub trait Pairing {
    /// Begins a stream.
    fn start(&mut self, header: &Header);

    /// Takes a sample. A call is shown if either end `is_wanted`, since only one end has the
    /// arguments or the result.
    fn enter(&mut self, sample: &Sample, is_wanted: bool, tables: &Tables, tally: &mut Tally);

    /// Forgets the calls that have not returned, and says how many of them were wanted.
    fn abandon(&mut self) -> u64;
}

/// What is known of the calls apart from their times.
#[derive(Default)]
pub struct Tally {
    pub(super) per: Per,
    pub(super) roster: Roster,
    /// The samples that passed the filters, and are entries or returns.
    pub(super) shown: u64,
    /// The calls whose return was not seen.
    pub(super) unfinished: u64,
    /// Some calls were sampled, so counts are estimates.
    pub(super) is_sampled: bool,
    /// Present if single calls are shown, and not their sums.
    pub(super) slowest: Option<Slowest>,
    /// Then, what the latest sample says if it is an entry.
    pub(super) latest: Option<CallEntry>,
}

/// A view of the calls that `P` pairs.
pub struct TimedCalls<P> {
    pub(super) pairing: P,
    pub(super) tally: Tally,
}

impl<P: Pairing> TimedCalls<P> {
    pub(super) fn with(pairing: P, per: Per) -> Self {
        Self { pairing, tally: Tally { per, ..Tally::default() } }
    }

    /// Shows the `count` slowest calls one by one, if that is given.
    pub fn slowest(mut self, count: Option<usize>) -> Self {
        self.tally.slowest = count.map(Slowest::new);
        self
    }

    fn enter(&mut self, hit: Hit<'_>, is_wanted: bool, tables: &Tables) -> io::Result<()> {
        if !hit.sample.is_gap() {
            self.tally.latest = self.tally.slowest.as_mut().map(|it| it.enter(hit, tables));
            self.pairing.enter(hit.sample, is_wanted, tables, &mut self.tally);
        }
        Ok(())
    }
}

impl<P: Pairing> Visitor for TimedCalls<P> {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        self.enter(hit, true, tables)
    }

    fn filtered(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        self.enter(hit, false, tables)
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        self.tally.roster.follow(item, wanted, tables);
        match item {
            Item::Start => self.pairing.start(tables.header()),
            // An entry from before a loss could pair with a later call's return.
            Item::Lost(lost) if !lost.side_band => _ = self.pairing.abandon(),
            Item::End(_) => self.tally.unfinished += self.pairing.abandon(),
            _ => {}
        }
        Ok(())
    }
}

/// One kind of call in one process or thread.
pub(super) struct Row<'a, const TOTALS: usize> {
    pub(super) group: Task,
    /// The cells that say which call it is.
    pub(super) names: Vec<Cell>,
    pub(super) timing: &'a Timing,
    pub(super) totals_ns: [u64; TOTALS],
}

impl Tally {
    /// The table of `rows`, in which those of one group follow each other; or that of the slowest
    /// calls, with their names in the column `name`.
    pub(super) fn table<'a, const TOTALS: usize>(
        &self,
        (names, totals): (Vec<Column>, [Column; TOTALS]),
        rows: impl IntoIterator<Item = Row<'a, TOTALS>>,
        summary: &Summary,
        name: Column,
    ) -> (Table, Coverage) {
        let coverage = Coverage::showing(summary, self.shown);
        let columns = Roster::columns(self.per).into_iter().chain(names);
        let columns = columns.chain(Timing::count_columns()).chain(totals);
        let (mut table, mut last_group) =
            (coverage.table(columns.chain(Timing::spread_columns())), None);
        for Row { group, names, timing, totals_ns } in rows {
            let is_first = last_group.replace(group) != Some(group);
            let cells = self.roster.group_cells(group, is_first).into_iter().chain(names);
            let cells =
                cells.chain(timing.count_cells()).chain(totals_ns.map(|ns| timing.total_cell(ns)));
            table.row(cells.chain(timing.spread_cells()));
        }
        if let Some(slowest) = &self.slowest {
            table = slowest.table(name, &self.roster, coverage);
        }
        table.field("unfinished", self.unfinished);
        if self.unfinished > 0 {
            let calls = counted(self.unfinished, "call");
            table.below(format!("Not counted: {calls} whose return was not seen."));
        }
        note_inexactness(self.is_sampled, summary, &mut table);
        (table, coverage)
    }
}
