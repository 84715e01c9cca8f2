//! The default view: functions, or whatever else the keys name, by self and total weight.

mod layout;

use std::cmp::Reverse;

use perfpipe_profile::{Measure, Numbering, Summary};
use rustc_hash::FxHashMap;
use serde_json::json;

use self::layout::{Row, Shown, prefixes};
use super::calls::{
    CallView, Calls, Code, RowLabel, Sums, Weight, count_title, describe_measure, is_timed,
};
use super::coverage::Omission;
use super::keys::Part;
use super::outline::{self, Chains};
use super::view::{Unanswerable, View, percent};
use super::{Coverage, Key};
use crate::table::{Format, Table};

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
pub type Report = CallView<ReportOptions>;

impl Report {
    /// A view that has seen nothing.
    pub fn new(options: ReportOptions) -> Self {
        let calls = match options.keys.as_slice() {
            [] => Calls::of_functions(!options.no_inline),
            keys => Calls::new(keys, !options.no_inline),
        };
        Self { options, calls: calls.charging_waits() }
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
    fn survey<'a>(&self, summary: &'a Summary) -> (Vec<Shown<'a>>, Coverage) {
        let mut coverage = Coverage::of(summary);
        let mut visible = vec![Weight::default(); summary.measures.len()];
        for (measure, label, weight) in self.calls.leaves() {
            match self.omission(label) {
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
            Shown { index, measure, whole, is_timed: is_timed(measure, summary), count_title }
        });
        (shown.collect(), coverage)
    }

    /// The rows of the first `length` keys, in order. In absolute terms, hidden code still counts
    /// towards its callers' totals, so that hiding it moves no share.
    fn rows(&self, length: usize, shown: &[Shown]) -> Vec<Row> {
        let mut prefixes = Numbering::default();
        let row_of = |label: &RowLabel| {
            self.omission(label)
                .is_none()
                .then(|| prefixes.number_of(&label.parts[..length]) as usize)
        };
        let rows_of: Vec<_> = self.calls.labels().iter().map(row_of).collect();
        let new_row =
            |parts: &Vec<Part>| Row { parts: parts.clone(), sums: Vec::new(), waits: Vec::new() };
        let mut rows: Vec<_> = prefixes.values().iter().map(new_row).collect();
        let counted = |label: &RowLabel| !self.options.relative || self.omission(label).is_none();
        for Shown { index, .. } in shown {
            let graph = self.calls.graph(*index, counted);
            let sums = graph.sums(rows.len(), |label| rows_of[label as usize]);
            rows.iter_mut().zip(sums).for_each(|(row, sums)| row.sums.push(sums));
        }
        for (state, ..) in self.wait_states(shown) {
            let graph = self.calls.graph_of_waits(shown[0].index, state);
            let sums = graph.sums(rows.len(), |label| rows_of[label as usize]);
            rows.iter_mut().zip(sums).for_each(|(row, sums)| row.waits.push(sums.total.period));
        }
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

    fn fill_hierarchy(&self, table: &mut Table, shown: &[Shown]) {
        let mut under = FxHashMap::<Vec<Part>, Vec<Row>>::default();
        for length in 1..=self.calls.keys().keys().len() {
            for row in self.rows(length, shown) {
                if self.reaches_threshold(&row, shown) {
                    under.entry(row.parts[..length - 1].to_vec()).or_default().push(row);
                }
            }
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
        let (shown, coverage) = self.survey(summary);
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
        if self.options.hierarchy {
            self.fill_hierarchy(&mut table, &shown);
        } else {
            let rows = self.rows(self.calls.keys().keys().len(), &shown);
            let rows = rows.iter().filter(|row| self.reaches_threshold(row, &shown));
            rows.for_each(|row| table.row(self.cells(row, None, &shown)));
        }
        if self.options.threshold > 0.0 {
            table
                .below(format!("Rows under --threshold {}% are left out.", self.options.threshold));
        }
        summary.ledger.advice().into_iter().for_each(|line| table.below(format!("Advice: {line}")));
        Ok((table, coverage))
    }
}
