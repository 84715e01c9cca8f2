//! Adds call trees up into rows.
//!
//! The default view needs no stack once it is counted, so it adds its tree up and empties it
//! whenever the tree grows large. Its memory then follows the rows, and not the distinct stacks.

use perfpipe_formats::named::State;
use perfpipe_profile::Numbering;
use rustc_hash::FxHashMap;

use super::Report;
use crate::views::calls::{RowLabel, RowLabelId, Sums, Weight};
use crate::views::keys::Part;

/// What the samples so far amount to.
#[derive(Clone, Default)]
pub(super) struct Totals {
    /// By measure and innermost frame.
    pub(super) leaves: FxHashMap<(usize, RowLabelId), Weight>,
    /// The values of each row's keys. A hierarchy has rows for the first few keys too.
    pub(super) rows: Numbering<Vec<Part>>,
    /// For each row: by measure, and by state if only waits count.
    sums: FxHashMap<(usize, Option<State>), Vec<Sums>>,
}

impl Totals {
    pub(super) fn sums(&self, row: usize, measure: usize, waits: Option<State>) -> Sums {
        let sums = self.sums.get(&(measure, waits)).and_then(|sums| sums.get(row));
        sums.copied().unwrap_or_default()
    }

    pub(super) fn has_waits(&self, state: State) -> bool {
        self.sums.keys().any(|key| key.1 == Some(state))
    }

    /// Adds the tree of `report`. In absolute terms, hidden code still counts towards its callers'
    /// totals, so that hiding it moves no share.
    pub(super) fn add(&mut self, report: &Report) {
        let Report { calls, options, .. } = report;
        for (measure, label, weight) in calls.leaves() {
            *self.leaves.entry((measure, label)).or_default() += weight;
        }
        let is_shown = |label: &RowLabel| report.omission(label).is_none();
        let keys = calls.keys().keys().len();
        let rows_of_length = |length| {
            let row_of = |label: &RowLabel| {
                is_shown(label).then(|| self.rows.number_of(&label.parts[..length]) as usize)
            };
            calls.labels().iter().map(row_of).collect::<Vec<_>>()
        };
        let lengths = if options.hierarchy { 1..=keys } else { keys..=keys };
        let levels: Vec<_> = lengths.map(rows_of_length).collect();
        let count = self.rows.values().len();
        for (measure, waits) in calls.series() {
            let graph = match waits {
                Some(state) => calls.graph_of_waits(measure, state),
                None => calls.graph(measure, |label| !options.relative || is_shown(label)),
            };
            let sums = self.sums.entry((measure, waits)).or_default();
            sums.resize(count, Sums::default());
            for rows_of in &levels {
                let added = graph.sums(count, |label| rows_of[label as usize]);
                for (sums, added) in sums.iter_mut().zip(added) {
                    sums.own += added.own;
                    sums.total += added.total;
                }
            }
        }
    }
}
