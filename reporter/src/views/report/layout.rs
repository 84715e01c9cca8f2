//! The columns and cells of the default view.

use perfpipe_formats::Event;
use perfpipe_formats::named::State;
use perfpipe_profile::Measure;

use super::Report;
use super::totals::Totals;
use crate::table::{Cell, Column};
use crate::views::calls::{Sums, Weight, amount};
use crate::views::keys::{Key, Keys, Part};
use crate::views::outline::Indent;
use crate::views::view::percent;

/// A measure that has columns.
pub(super) struct Shown<'a> {
    pub(super) index: usize,
    pub(super) measure: &'a Measure,
    /// What its percentages are shares of.
    pub(super) whole: u64,
    /// People see its time, and not its number of samples.
    pub(super) is_timed: bool,
    pub(super) count_title: &'static str,
    pub(super) wait_states: Vec<WaitColumn>,
}

pub(super) struct Row {
    pub(super) parts: Vec<Part>,
    /// One for each shown measure.
    pub(super) sums: Vec<Sums>,
    /// The part of its total in each of the first measure's `wait_states`.
    pub(super) waits: Vec<u64>,
}

/// A kind of wait, with the key and the title of its column.
type WaitColumn = (State, &'static str, &'static str);

/// If `measure` is wall time, the kinds of wait that have columns.
pub(super) fn wait_states(measure: &Measure, totals: &Totals) -> Vec<WaitColumn> {
    let mut states = vec![
        (State::Runnable, "runnable_ns", "Runnable"),
        (State::Blocked, "blocked_ns", "Blocked"),
        (State::OffCpu, "off_cpu_ns", "Off CPU"),
    ];
    let is_wall_time = measure.has_waits && measure.is_time();
    if !is_wall_time || !states.iter().any(|it| totals.has_waits(it.0)) {
        return Vec::new();
    }
    states.pop_if(|it| !totals.has_waits(it.0));
    states
}

impl Report {
    pub(super) fn columns(&self, shown: &[Shown]) -> Vec<Column> {
        let keys = self.calls.keys();
        let mut columns = keys.data_columns();
        columns.extend(self.options.hierarchy.then(|| Column::data("depth")));
        if let Some(first) = shown.first() {
            columns.extend(data_columns("", first.measure));
        }
        if let [_, _, ..] = shown {
            for (number, (Shown { measure, .. }, key)) in
                shown.iter().zip(prefixes(shown)).enumerate()
            {
                columns.extend(data_columns(&format!("{key}_"), measure));
                let [name, own, total] = [&measure.name(), "Self", "Total"].map(Column::display);
                let [name, own] = [name, own].map(|c| if number < 2 { c } else { c.optional() });
                columns.extend([name, own, total.spare()]);
            }
        } else {
            columns.extend(["Self", "Total"].map(Column::display));
            let title = shown.first().map_or("Samples", |shown| shown.count_title);
            columns.push(Column::display(title).spare());
        }
        let waits = shown.first().map_or(&[][..], |first| &first.wait_states);
        let running = (!waits.is_empty()).then_some(("running_ns", "Running"));
        let states = running.into_iter().chain(waits.iter().map(|&(_, key, title)| (key, title)));
        columns.extend(states.map(|(key, title)| Column::new(key, title).optional()));
        let titles = keys.keys().iter().map(Keys::title);
        match self.options.hierarchy {
            true => columns.push(Column::display(titles.collect::<Vec<_>>().join(" / "))),
            false => columns.extend(titles.map(Column::display)),
        }
        columns
    }

    pub(super) fn cells(&self, row: &Row, place: Option<Indent<'_>>, shown: &[Shown]) -> Vec<Cell> {
        let keys = self.calls.keys();
        let mut cells = keys.data_cells(&row.parts);
        cells.extend(place.as_ref().map(|place| Cell::Count(place.depth as u64)));
        cells.extend(data_cells(&row.sums[0], &shown[0]));
        let has_totals = keys.keys().iter().any(Key::is_of_code);
        for (sums, column) in row.sums.iter().zip(shown) {
            let [_, _, own, total, ..] = data_cells(sums, column);
            let (weight, measure) = (self.ranked(sums).0, column.measure);
            let (count, size) = (weight.count(measure), amount(weight.period, measure));
            let total = if has_totals { total } else { Cell::Empty };
            if shown.len() == 1 {
                cells.extend([own, total, if column.is_timed { size } else { count }]);
            } else {
                cells.extend(data_cells(sums, column).into_iter().chain([size, own, total]));
            }
        }
        if !row.waits.is_empty() {
            let running_ns =
                row.waits.iter().fold(row.sums[0].total.period, |ns, &it| ns.saturating_sub(it));
            let cell =
                |&ns| if ns == 0 { Cell::Duration(0).shown_as("-") } else { Cell::Duration(ns) };
            cells.extend([running_ns].iter().chain(&row.waits).map(cell));
        }
        let mut names = row.parts.iter().map(|&part| keys.display(part));
        match (place, names.clone().next_back()) {
            (Some(place), Some(name)) => {
                cells.push(name.after(place.guide));
            }
            _ => cells.extend(&mut names),
        }
        cells
    }
}

fn data_columns(prefix: &str, measure: &Measure) -> [Column; 6] {
    let [own, total] = match measure.unit.as_str() {
        Event::NANOSECONDS => ["self_ns", "total_ns"],
        _ => ["self_period", "total_period"],
    };
    let keys = ["self", "total", "self_percent", "total_percent", own, total];
    keys.map(|key| Column::data(format!("{prefix}{key}")))
}

fn data_cells(&Sums { own, total }: &Sums, &Shown { measure, whole, .. }: &Shown) -> [Cell; 6] {
    let share = |weight: Weight| Cell::Percent(percent(weight.period, whole));
    let [own_amount, total_amount] = [own, total].map(|weight| amount(weight.period, measure));
    [own.count(measure), total.count(measure), share(own), share(total), own_amount, total_amount]
}

/// A distinct name in snake case for each measure.
pub(super) fn prefixes(shown: &[Shown]) -> Vec<String> {
    let mut prefixes = Vec::new();
    for (number, Shown { measure, .. }) in shown.iter().enumerate() {
        let name = measure.name().to_lowercase();
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let prefix = words.collect::<Vec<_>>().join("_");
        prefixes.push(if prefixes.contains(&prefix) {
            format!("{prefix}_{number}")
        } else {
            prefix
        });
    }
    prefixes
}
