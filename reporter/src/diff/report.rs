//! Puts a comparison into a table, with the verdict and its caveats in words.

use std::cmp::Reverse;

use perfpipe_formats::text::counted;
use perfpipe_profile::fit_name;
use serde_json::{Map, Value};

use super::comparison::Comparison;
use super::estimate::Estimate;
use super::functions::Presence;
use super::limits::{Budget, Limits};
use super::row::{Row, Subject};
use super::runs::Schedule;
use super::verdict::{MOST_RUNS, Verdict};
use crate::table::{Cell, Column, Format, Table, duration};

/// The verdict's line names at most this many functions.
const NAMES_IN_VERDICT: usize = 5;

impl Comparison {
    /// The table for `format`. The whole program and the elapsed time are its first rows, but in
    /// JSON keys of their own. People are spared the functions under the floor.
    pub fn table(&self, format: Format) -> Table {
        let (columns, program): (Vec<_>, Vec<_>) = self.cells(&self.program).into_iter().unzip();
        let mut table = Table::new(columns);
        self.add_fields(&mut table);
        match format {
            Format::Json => {
                table.field("program", self.object(&self.program));
                table.field("elapsed", self.elapsed.as_ref().map(|row| self.object(row)));
            }
            Format::Text | Format::Csv | Format::Markdown => {
                table.row(program);
                self.elapsed
                    .iter()
                    .for_each(|row| table.row(self.cells(row).into_iter().map(|(_, cell)| cell)));
            }
        }
        let is_for_people = matches!(format, Format::Text | Format::Markdown);
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.retain(|row| !(is_for_people && row.is_under_floor));
        rows.sort_by_key(|row| Reverse((row.verdict != Verdict::Unchanged, row.verdict)));
        let regressed = rows.partition_point(|row| row.verdict == Verdict::Regressed);
        self.sort_by_growth(&mut rows[..regressed]);
        for row in &rows {
            table.row(self.cells(row).into_iter().map(|(_, cell)| cell));
        }
        table.above(self.headline());
        table.above(self.setting());
        if let hidden @ 1.. = self.rows.len() - rows.len() {
            let (hidden, floor) = (counted(hidden as u64, "function"), self.limits.floor_percent);
            table.below(format!("Not judged, being under {floor}% of the program: {hidden}."));
        }
        self.caveats().into_iter().for_each(|line| table.below(line));
        table
    }

    /// The verdict in one line, which names the largest absolute growth first.
    pub fn headline(&self) -> String {
        self.headline_with_names_of(usize::MAX)
    }

    /// The same with each name shortened to about `room` characters.
    pub(super) fn headline_with_names_of(&self, room: usize) -> String {
        let verdict = self.verdict();
        let mut culprits: Vec<_> = self.checked().filter(|row| row.verdict == verdict).collect();
        self.sort_by_growth(&mut culprits);
        let mut names: Vec<_> =
            culprits.iter().take(NAMES_IN_VERDICT).map(|r| brief(r, room)).collect();
        if culprits.len() > names.len() {
            names.push(format!("{} more", culprits.len() - names.len()));
        }
        let names = names.join(", ");
        match (verdict, self.runs_needed()) {
            (Verdict::Regressed, _) => format!("Regressed: {names}."),
            _ if !self.doubts.is_empty() => {
                format!(
                    "Inconclusive: the profiles cannot be trusted, since {}.",
                    self.doubts.join("; ")
                )
            }
            (_, Some(MOST_RUNS)) => {
                format!("Inconclusive: {names}. Even {MOST_RUNS} runs a side may not settle it.")
            }
            (_, Some(runs)) => {
                format!("Inconclusive: {names}. About {runs} runs a side would settle it.")
            }
            _ => format!("No regression: {}.", brief(&self.program, room)),
        }
    }

    pub(super) fn setting(&self) -> String {
        let [base, new] = self.design.runs.map(|runs| counted(runs as u64, "run"));
        let turns = if self.design.is_paired { ", in turns" } else { "" };
        format!(
            "{}, own {} in the mean run. Base {base}, new {new}{turns}. Limit +{}%.",
            self.quantity.event,
            if self.quantity.is_time() { "time" } else { &self.quantity.unit },
            self.limits.growth_percent.unwrap_or(Limits::USUAL_GROWTH_PERCENT),
        )
    }

    /// What the intervals do not cover, a line each.
    pub fn caveats(&self) -> Vec<&'static str> {
        let caveats = [
            (
                self.design.has_lone_runs(),
                "With one run a side, the interval covers sampling error only, and not the \
                 variation between runs: record several.",
            ),
            (
                !self.design.has_lone_runs() && self.design.runs.contains(&1),
                "One side has a single run, which is taken to vary as much as the other side's.",
            ),
            (
                self.schedule == Schedule::OneSideFirst,
                "One side was recorded before the other, so a machine that changed in between \
                 looks like a change in the code: let them take turns, as pdiff run does.",
            ),
        ];
        caveats.into_iter().filter(|(holds, _)| *holds).map(|(_, line)| line).collect()
    }

    fn add_fields(&self, table: &mut Table) {
        table.field("verdict", self.verdict().name());
        table.field("runs_needed", self.runs_needed());
        table.field("base_runs", self.design.runs[0]);
        table.field("new_runs", self.design.runs[1]);
        table.field("paired", self.design.is_paired);
        table.field("event", self.quantity.event.as_str());
        table.field("unit", self.quantity.unit.as_str());
        table.field("fail_above_percent", self.limits.growth_percent);
        table.field("floor_percent", self.limits.floor_percent);
        table.field("doubts", self.doubts.clone());
        table.field("notes", self.caveats());
    }

    fn object(&self, row: &Row) -> Map<String, Value> {
        let values = self.values(row).into_iter();
        values.map(|(key, cell)| (key.to_owned(), cell.json())).collect()
    }

    fn cells(&self, row: &Row) -> Vec<(Column, Cell)> {
        let data = self.values(row).into_iter().map(|(key, cell)| (Column::data(key), cell));
        data.chain(self.words(row)).collect()
    }

    /// What programs get.
    fn values(&self, row: &Row) -> Vec<(&'static str, Cell)> {
        let Row { function, absolute, share, corrected, risk, .. } = row;
        let keys = if self.is_time(row) { ["base_ns", "new_ns"] } else { ["base", "new"] };
        let [change, low, high] = changes(absolute, *risk).map(finite);
        let [corrected, corrected_low, corrected_high] =
            corrected.map_or([f64::NAN; 3], |estimate| changes(&estimate, *risk)).map(finite);
        let (points, margin) = (100.0 * (share.new - share.base), 100.0 * share.margin(*risk));
        let of_share =
            |value| if row.subject == Subject::Elapsed { Cell::Empty } else { finite(value) };
        let presence = match function.presence {
            Presence::Both => "both",
            Presence::New => "new",
            Presence::Vanished => "vanished",
        };
        vec![
            ("function", Cell::name(row.name())),
            ("verdict", Cell::text(row.verdict.name())),
            ("presence", Cell::text(presence)),
            (keys[0], self.amount(row, absolute.base)),
            (keys[1], self.amount(row, absolute.new)),
            ("change_percent", change),
            ("change_low_percent", low),
            ("change_high_percent", high),
            ("base_share_percent", of_share(100.0 * share.base)),
            ("new_share_percent", of_share(100.0 * share.new)),
            ("share_change_points", of_share(points)),
            ("share_change_low_points", of_share(points - margin)),
            ("share_change_high_points", of_share(points + margin)),
            ("corrected_percent", corrected),
            ("corrected_low_percent", corrected_low),
            ("corrected_high_percent", corrected_high),
            ("under_floor", Cell::Flag(row.is_under_floor)),
            ("counted_in", function.counted_in.as_ref().map(Cell::name).into()),
            ("runs_needed", row.runs_needed.map(|runs| Cell::Count(runs as u64)).into()),
        ]
    }

    /// What people get.
    fn words(&self, row: &Row) -> [(Column, Cell); 10] {
        let Row { absolute, share, corrected, risk, .. } = row;
        let figure = |text: String| Cell::Count(0).shown_as(text);
        let has_change = row.function.presence == Presence::Both;
        let corrected = corrected.filter(|_| has_change).map(|estimate| {
            figure(format!("{} ({})", change(&estimate), interval(&estimate, *risk)))
        });
        let points =
            format!("{:+.1} ±{:.1}", 100.0 * (share.new - share.base), 100.0 * share.margin(*risk));
        let is_function = row.subject == Subject::Function;
        let column = Column::display;
        [
            (column("Verdict"), Cell::text(row.verdict.name())),
            (column("Base").optional(), self.amount(row, absolute.base)),
            (column("New").optional(), self.amount(row, absolute.new)),
            (column("Change"), figure(change(absolute))),
            (column("Interval"), has_change.then(|| figure(interval(absolute, *risk))).into()),
            (column("At equal speed").optional(), corrected.into()),
            (
                column("Share").optional(),
                (row.subject != Subject::Elapsed)
                    .then_some(Cell::Percent(100.0 * share.new))
                    .into(),
            ),
            (column("Points").optional(), is_function.then(|| figure(points)).into()),
            (column("Note").optional(), note(row).map(Cell::Text).into()),
            (column("Function"), Cell::function("", row.name())),
        ]
    }

    fn amount(&self, row: &Row, amount: f64) -> Cell {
        match self.is_time(row) {
            true => Cell::Duration(amount.round() as u64),
            false => Cell::Number((amount * 1e3).round() / 1e3, 1),
        }
    }
}

fn brief(row: &Row, room: usize) -> String {
    let name = match row.subject {
        Subject::Program => "the whole program",
        Subject::Elapsed => "elapsed time",
        Subject::Function => &fit_name(row.name(), |form| form.len() <= room),
    };
    match row.budget {
        Some(Budget::Time(_)) => format!("{name} {}", duration(row.absolute.new as u64)),
        _ => format!("{name} {}", change(&row.corrected.unwrap_or(row.absolute))),
    }
}

fn note(row: &Row) -> Option<String> {
    let function = &row.function;
    let budget = row.budget.map(|budget| match budget {
        Budget::Growth(percent) => format!("budget +{percent}%"),
        Budget::Time(time) => format!("budget {}", duration(time.as_nanos() as u64)),
    });
    let host = function.counted_in.as_ref().map(|host| format!("counted in {host}"));
    let guests = function.includes.first().map(|first| match function.includes.len() {
        1 => format!("with {first}"),
        count => format!("with {first} and {} more", count - 1),
    });
    let is_ignored = row.subject == Subject::Elapsed && row.verdict == Verdict::Inconclusive;
    let ignored = is_ignored.then(|| "counts only if regressed".to_owned());
    [budget, host, guests, ignored]
        .into_iter()
        .flatten()
        .reduce(|all, next| format!("{all}; {next}"))
}

/// The change in percent, and the two ends of its interval.
fn changes(estimate: &Estimate, risk: f64) -> [f64; 3] {
    let [low, high] = estimate.interval(risk);
    [estimate.ratio(), low, high].map(|ratio| 100.0 * (ratio - 1.0))
}

fn change(estimate: &Estimate) -> String {
    match estimate.ratio() {
        f64::INFINITY => "new".to_owned(),
        0.0 => "vanished".to_owned(),
        ratio => format!("{:+.1}%", 100.0 * (ratio - 1.0)),
    }
}

fn interval(estimate: &Estimate, risk: f64) -> String {
    match changes(estimate, risk) {
        [_, low, high] if high.is_finite() => format!("{low:+.1}% to {high:+.1}%"),
        [_, low, _] if low.is_finite() && low > -100.0 => format!("{low:+.1}% or more"),
        _ => "unbounded".to_owned(),
    }
}

/// Three decimals are more than any run can support.
fn finite(number: f64) -> Cell {
    number.is_finite().then(|| Cell::Number((number * 1e3).round() / 1e3 + 0.0, 3)).into()
}
