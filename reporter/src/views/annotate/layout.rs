//! Lays out listings. People get source and instructions interleaved, with cold stretches folded;
//! programs get a row for every instruction.

use std::collections::BTreeSet;

use perfpipe_binary::SourceLocation;
use perfpipe_formats::text::counted;
use perfpipe_profile::Measure;
use serde_json::{Value, json};

use super::listing::{Listing, Step};
use crate::sources::Sources;
use crate::table::{Cell, Column, Table};
use crate::views::calls::Weight;
use crate::views::view::percent;

/// How many instructions are shown on each side of one with samples.
const CONTEXT: usize = 3;

pub(super) struct Layout<'a> {
    pub(super) measure: &'a Measure,
    pub(super) sources: Sources,
    pub(super) folds: bool,
    /// The weights have faded, and are no longer counts.
    pub(super) hides_counts: bool,
}

impl Layout<'_> {
    pub(super) fn text_columns() -> Vec<Column> {
        let [line, own, samples, address, code] =
            ["Line", "Instr.", "Samples", "Address", "Code"].map(Column::display);
        vec![line, own, samples.spare(), address, code]
    }

    pub(super) fn data_columns() -> Vec<Column> {
        let keys = "function module address instruction samples percent file line line_percent \
                    source inlined target target_name is_target";
        keys.split_whitespace().map(Column::data).collect()
    }

    pub(super) fn write_text(&mut self, listing: &Listing, table: &mut Table) {
        let (lines, targets, steps) = (listing.lines(), targets(listing), &listing.steps);
        let share = |weight: Weight| -> Cell {
            let share = Cell::Percent(percent(weight.period, listing.weight.period));
            (weight.samples > 0).then_some(share).into()
        };
        let is_cold = |index: usize| {
            let near = index.saturating_sub(CONTEXT)..steps.len().min(index + CONTEXT + 1);
            self.folds && steps[near].iter().all(|step| step.weight.samples == 0)
        };
        let marked: Vec<_> =
            steps.iter().enumerate().map(|(at, step)| (is_cold(at), step)).collect();
        for stretch in marked.chunk_by(|a, b| a.0 == b.0) {
            if stretch[0].0 && stretch.len() > 1 {
                let count = counted(stretch.len() as u64, "instruction");
                table.row(remark(Cell::Empty, format!("    ⋮ {count} without samples")));
                continue;
            }
            for run in stretch.chunk_by(|a, b| a.1.locations == b.1.locations) {
                let first = run[0].1;
                if let Some(line) = first.line() {
                    table.row(remark(share(lines[&line]), self.source_text(first, listing)));
                }
                if let Some(origin) = inline_origin(first) {
                    table.row(remark(Cell::Empty, format!("  ↳ {origin}")));
                }
                for (_, step) in run {
                    let has_count = step.weight.samples > 0 && !self.hides_counts;
                    let count = has_count.then(|| step.weight.count(self.measure)).into();
                    let mark = if targets.contains(&step.address) { '→' } else { ' ' };
                    let code = Cell::text(format!("  {mark} {}", instruction_text(step)));
                    table.row([
                        Cell::Empty,
                        share(step.weight),
                        count,
                        Cell::Address(step.address),
                        code,
                    ]);
                }
            }
        }
    }

    fn source_text(&mut self, step: &Step, listing: &Listing) -> String {
        let source =
            step.line().and_then(|(file, line)| self.sources.line(file, line, listing.built));
        let place = step.locations.last().map(short_place).unwrap_or_default();
        source.map_or_else(|| place.clone(), |source| format!("{place}  {source}"))
    }

    /// Adds the rows, and returns the source lines that have samples.
    pub(super) fn write_data(&mut self, listing: &Listing, table: &mut Table) -> Vec<Value> {
        let (lines, targets) = (listing.lines(), targets(listing));
        let share = |weight: Weight| percent(weight.period, listing.weight.period);
        let mut source =
            |(file, line)| self.sources.line(file, line, listing.built).map(Cell::text);
        for step in &listing.steps {
            let (line, instruction) = (step.line(), step.instruction.as_ref());
            table.row([
                Cell::name(listing.function),
                Cell::name(&listing.origin.module),
                Cell::Address(step.address),
                instruction.map(|instruction| Cell::text(&instruction.text)).into(),
                step.weight.count(self.measure),
                Cell::Percent(share(step.weight)),
                line.map(|(file, _)| Cell::name(file)).into(),
                line.map(|(_, line)| Cell::Integer(line.into())).into(),
                line.map(|line| Cell::Percent(share(lines[&line]))).into(),
                line.and_then(&mut source).into(),
                inline_origin(step).map(Cell::text).into(),
                step.target().map(Cell::Address).into(),
                instruction.and_then(|it| it.target_name.as_ref()).map(Cell::name).into(),
                Cell::Flag(targets.contains(&step.address)),
            ]);
        }
        let sampled = lines.into_iter().filter(|(_, weight)| weight.samples > 0);
        let line = |((file, line), weight): (_, Weight)| {
            json!({"function": listing.function, "file": file, "line": line,
                   "source": source((file, line)).map(|cell| cell.json()),
                   "samples": weight.count(self.measure).json(), "percent": share(weight)})
        };
        sampled.map(line).collect()
    }
}

/// `text` starts with a function's name.
pub(super) fn heading_row(text: String) -> [Cell; 5] {
    [Cell::Empty, Cell::Empty, Cell::Empty, Cell::Empty, Cell::function("", text)]
}

/// A row of text that has no address.
pub(super) fn remark(share: Cell, text: String) -> [Cell; 5] {
    [share, Cell::Empty, Cell::Empty, Cell::Empty, Cell::Text(text)]
}

fn targets(listing: &Listing) -> BTreeSet<u64> {
    listing.steps.iter().filter_map(Step::target).collect()
}

fn instruction_text(step: &Step) -> String {
    let Some(instruction) = &step.instruction else { return "?".to_owned() };
    let text = &instruction.text;
    match (&instruction.target_name, step.target()) {
        (Some(name), _) => format!("{text}  <{name}>"),
        (None, Some(target)) if target <= step.address => format!("{text}  ↑"),
        (None, Some(_)) => format!("{text}  ↓"),
        (None, None) => text.clone(),
    }
}

fn short_place(location: &SourceLocation) -> String {
    let file = location.file.as_deref().and_then(|file| file.rsplit('/').next());
    format!("{}:{}", file.unwrap_or("?"), location.line)
}

/// Which function the instruction belongs to, and the lines through which that was inlined.
fn inline_origin(step: &Step) -> Option<String> {
    let (innermost, callers) = step.locations.split_last()?;
    let places: Vec<_> = callers.iter().rev().map(short_place).collect();
    (!places.is_empty())
        .then(|| format!("{}, inlined at {}", innermost.function, places.join(" ← ")))
}
