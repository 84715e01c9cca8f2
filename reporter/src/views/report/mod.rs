//! The default view: functions, or whatever else the keys name, by self and total weight.

mod layout;
mod totals;

use std::cmp::Reverse;
use std::io;

use perfpipe_formats::named::{Item, Tables};
use perfpipe_profile::{Hit, Measure, Summary, Visitor};
use rustc_hash::FxHashMap;
use serde_json::json;

use self::layout::{Row, Shown, prefixes, wait_states};
use self::totals::Totals;
use super::calls::{Calls, Code, RowLabel, Sums, Weight, count_title, describe_measure, is_timed};
use super::coverage::Omission;
use super::keys::Part;
use super::outline::{self, Chains};
use super::view::{Unanswerable, View, percent};
use super::{Coverage, Key};
use crate::table::{Format, Table};

/// A tree of this many nodes takes about 60 MB to add up.
const MAX_NODES: usize = 1 << 20;

/// What the default view shows.
#[derive(Clone, Debug, Default)]
pub struct ReportOptions {
    /// What a row stands for; a module and a function if empty.
    pub keys: Vec<Key>,
    /// Nests each key under the one before.
    pub hierarchy: bool,
    /// Orders rows by their total weight, and not by their own.
    pub by_total: bool,
    /// Leaves out rows under this percentage, in the weight that orders them.
    pub threshold: f64,
    /// Leaves out code that has no symbol.
    pub hide_unresolved: bool,
    /// Leaves out the kernel's code.
    pub hide_kernel: bool,
    /// Leaves out programs' code.
    pub hide_user: bool,
    /// Gives shares of what is shown, and not of the whole profile.
    pub relative: bool,
    /// Charges inlined code to the function that holds it.
    pub no_inline: bool,
}

/// The default view.
pub struct Report {
    options: ReportOptions,
    calls: Calls,
    /// The samples that are no longer in `calls`.
    totals: Totals,
    max_nodes: usize,
}

impl Visitor for Report {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        if self.calls.node_count() > self.max_nodes {
            let mut totals = std::mem::take(&mut self.totals);
            totals.add(self);
            self.totals = totals;
            self.calls.clear();
        }
        self.calls.add(hit, Weight::of(hit), tables);
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        self.calls.follow(item, wanted, tables);
        Ok(())
    }
}

impl Report {
    /// A view that has seen nothing.
    pub fn new(options: ReportOptions) -> Self {
        let calls = match options.keys.as_slice() {
            [] => Calls::of_functions(!options.no_inline),
            keys => Calls::new(keys, !options.no_inline),
        };
        let calls = calls.charging_waits();
        Self { options, calls, totals: Totals::default(), max_nodes: MAX_NODES }
    }

    #[cfg(test)]
    pub(super) fn with_max_nodes(self, max_nodes: usize) -> Self {
        Self { max_nodes, ..self }
    }

    fn omission(&self, label: &RowLabel) -> Option<Omission> {
        let ReportOptions { hide_kernel, hide_user, hide_unresolved, .. } = self.options;
        let is_of_code = || self.calls.keys().keys().iter().any(Key::is_of_code);
        match label.code {
            Code::Guest if hide_kernel || hide_user || is_of_code() => Some(Omission::Guest),
            Code::Kernel if hide_kernel => Some(Omission::Filtered),
            Code::User if hide_user => Some(Omission::Filtered),
            _ => (label.is_unnamed && hide_unresolved).then_some(Omission::Unnamed),
        }
    }

    /// The measures that have samples, and where the samples went.
    fn survey<'a>(&self, totals: &Totals, summary: &'a Summary) -> (Vec<Shown<'a>>, Coverage) {
        let mut coverage = Coverage::of(summary);
        let mut visible = vec![Weight::default(); summary.measures.len()];
        for (&(measure, label), &weight) in &totals.leaves {
            match self.omission(&self.calls.labels()[label as usize]) {
                Some(reason) => coverage.omit(reason, weight.samples),
                None => visible[measure] += weight,
            }
        }
        let is_alone = summary.measures.iter().all(|measure| measure.shown_period == 0);
        let has_columns = |(index, measure): &(usize, &Measure)| match is_alone {
            true => summary.main_measure() == Some(*index),
            false => measure.shown_period > 0,
        };
        let shown = summary.measures.iter().enumerate().filter(has_columns);
        let shown = shown.map(|(index, measure)| {
            let whole = if self.options.relative { visible[index].period } else { measure.period };
            let count_title = count_title(measure, summary);
            let (is_timed, wait_states) =
                (is_timed(measure, summary), wait_states(measure, totals));
            Shown { index, measure, whole, is_timed, count_title, wait_states }
        });
        (shown.collect(), coverage)
    }

    /// The rows that reach the threshold, in order.
    fn rows(&self, totals: &Totals, shown: &[Shown]) -> Vec<Row> {
        let row = |(row, parts): (usize, &Vec<Part>)| {
            let waits = shown.iter().take(1).flat_map(|first| {
                let total = move |state| totals.sums(row, first.index, Some(state)).total.period;
                first.wait_states.iter().map(move |(state, ..)| total(*state))
            });
            let sums = shown.iter().map(|shown| totals.sums(row, shown.index, None));
            Row { parts: parts.clone(), sums: sums.collect(), waits: waits.collect() }
        };
        let mut rows: Vec<_> = totals.rows.values().iter().enumerate().map(row).collect();
        rows.retain(|row| self.reaches_threshold(row, shown));
        rows.retain(|row| row.sums.iter().any(|sums| sums.total.period > 0));
        rows.sort_by_cached_key(|row| {
            let weights = row.sums.iter().map(|sums| self.ranked(sums));
            let (first, second): (Vec<_>, Vec<_>) = weights.unzip();
            let names = row.parts.iter().map(|&part| (self.calls.keys().text(part), part));
            (Reverse(first), Reverse(second), names.collect::<Vec<_>>())
        });
        rows
    }

    /// The weight that orders rows, and the one that settles ties.
    fn ranked(&self, sums: &Sums) -> (Weight, Weight) {
        if self.options.by_total { (sums.total, sums.own) } else { (sums.own, sums.total) }
    }

    fn reaches_threshold(&self, row: &Row, shown: &[Shown]) -> bool {
        let share =
            |(sums, shown): (&Sums, &Shown)| percent(self.ranked(sums).0.period, shown.whole);
        row.sums.iter().zip(shown).map(share).any(|share| share >= self.options.threshold)
    }

    fn fill_hierarchy(&self, table: &mut Table, rows: Vec<Row>, shown: &[Shown]) {
        let mut under = FxHashMap::<Vec<Part>, Vec<Row>>::default();
        for row in rows {
            under.entry(row.parts[..row.parts.len() - 1].to_vec()).or_default().push(row);
        }
        let roots = under.remove(&Vec::new()).unwrap_or_default();
        outline::flatten(roots, Chains::Indented, |row, place| {
            table.row(self.cells(&row, Some(place), shown));
            under.remove(&row.parts).unwrap_or_default()
        });
    }
}

impl View for Report {
    fn table(&self, summary: &Summary, _: Format) -> Result<(Table, Coverage), Unanswerable> {
        self.calls.keys().check("--sort")?;
        let mut totals = self.totals.clone();
        totals.add(self);
        let (shown, coverage) = self.survey(&totals, summary);
        let mut table = coverage.table(self.columns(&shown));
        let wholes = shown.iter().map(|shown| describe_measure(shown.measure, shown.whole));
        let of = if self.options.relative { "what is shown of " } else { "" };
        if !shown.is_empty() {
            table.above(format!("Shares of {of}{}", wholes.collect::<Vec<_>>().join("; ")));
        }
        let events =
            shown.iter().zip(prefixes(&shown)).map(|(Shown { measure, whole, .. }, key)| {
                json!({"event": measure.name(), "key": key, "unit": measure.unit, "period": whole,
                   "samples": measure.samples, "exact": measure.is_exact})
            });
        table.field("events", events.collect::<Vec<_>>());
        let rows = self.rows(&totals, &shown);
        if self.options.hierarchy {
            self.fill_hierarchy(&mut table, rows, &shown);
        } else {
            rows.iter().for_each(|row| table.row(self.cells(row, None, &shown)));
        }
        if self.options.threshold > 0.0 {
            table
                .below(format!("Rows under --threshold {}% are left out.", self.options.threshold));
        }
        summary.ledger.advice().into_iter().for_each(|line| table.below(format!("Advice: {line}")));
        Ok((table, coverage))
    }
}
