//! Counts each event's samples by the values of their fields.

use std::cmp::Reverse;
use std::io;

use perfpipe_formats::named::{Item, Tables};
use perfpipe_formats::{Event, Field};
use perfpipe_profile::{Hit, Numbering, Summary, Visitor};
use rustc_hash::FxHashMap;

use super::keys::{Keys, Part};
use super::view::{Unanswerable, View, percent};
use super::{Coverage, Key};
use crate::table::{Cell, Column, Format, Table, grouped};

/// What the histogram counts.
#[derive(Clone, Debug, Default)]
pub struct HistOptions {
    /// What a row stands for. A field hides the built-in key of its name.
    pub by: Vec<Key>,
    /// Puts the numbers of the last key into buckets that double in size.
    pub log2: bool,
    /// The fields to add up in each row; under `log2`, the last key if this is empty.
    pub sums: Vec<String>,
}

/// The histogram view.
pub struct Hist {
    options: HistOptions,
    keys: Keys,
    events: Numbering<String>,
    /// By event of the current stream.
    plans: Vec<Plan>,
    /// By the event's name, as a part, and then the keys' values.
    bins: FxHashMap<Vec<Part>, Bin>,
    parts: Vec<Part>,
}

struct Plan {
    event: u32,
    /// A sample stands for as many hits as its period.
    is_exact: bool,
    /// A sample stands for several hits, and not for time or cycles.
    is_sampled: bool,
    sums: Vec<Option<Field>>,
}

#[derive(Clone, Default)]
struct Bin {
    samples: u64,
    hits: u64,
    is_estimate: bool,
    is_inexact: bool,
    sums: Vec<Option<i128>>,
}

impl Hist {
    /// A view that has seen nothing.
    pub fn new(mut options: HistOptions) -> Self {
        let keys = Keys::new(&options.by, true);
        if let (true, [], Some(Key::Field(name))) =
            (options.log2, &*options.sums, keys.keys().last())
        {
            options.sums.push(name.clone());
        }
        let (events, bins) = (Numbering::default(), FxHashMap::default());
        Self { options, keys, events, plans: Vec::new(), bins, parts: Vec::new() }
    }

    fn plan(&mut self, event: &Event) -> Plan {
        Plan {
            event: self.events.number_of(event.name.as_str()),
            is_exact: event.records_every_hit(),
            is_sampled: !event.records_every_hit() && event.unit == Event::EVENTS,
            sums: self.options.sums.iter().map(|name| event.field(name).cloned()).collect(),
        }
    }

    fn columns(&self) -> Vec<Column> {
        let keys = self.keys.keys();
        let mut columns = vec![Column::new("event", "Event")];
        columns.extend(self.keys.data_columns());
        let bucketed = keys.last().filter(|_| self.options.log2);
        columns.extend(bucketed.map(|key| Column::data(self.keys.column_key(key) + "_max")));
        columns.extend(keys.iter().map(|key| Column::display(Keys::title(key))));
        columns.extend([
            Column::new("samples", "Samples"),
            Column::new("estimate", "Estimate"),
            Column::new("percent", "Share").optional(),
        ]);
        let sum = |name| Column::new(format!("sum_{name}"), format!("Sum of {name}"));
        columns.extend(self.options.sums.iter().map(sum));
        columns.push(Column::display("").optional());
        columns
    }

    /// The cells that say what a row stands for.
    fn key_cells(&self, event: &str, parts: &[Part]) -> Vec<Cell> {
        let mut cells = vec![Cell::name(event)];
        cells.extend(self.keys.data_cells(parts));
        let mut shown: Vec<_> = parts.iter().map(|&part| self.keys.display(part)).collect();
        if let (true, Some(&low), Some(label)) = (self.options.log2, parts.last(), shown.last_mut())
        {
            let high = bucket(low).1;
            cells.push(self.keys.cell(high));
            if high != low {
                let range = format!("{} … {}", label.display(), self.keys.cell(high).display());
                *label = label.clone().shown_as(range);
            }
        }
        cells.into_iter().chain(shown).collect()
    }
}

/// The least and the greatest number of the same sign and bit length; any other value twice.
fn bucket(part: Part) -> (Part, Part) {
    let bounds = |number: u64| match number.checked_ilog2() {
        Some(bits) => (1 << bits, u64::MAX >> (63 - bits)),
        None => (0, 0),
    };
    let negative = |size: u64| Part::Signed(0i64.saturating_sub_unsigned(size));
    match part {
        Part::Unsigned(n) => (Part::Unsigned(bounds(n).0), Part::Unsigned(bounds(n).1)),
        Part::Pointer(n) => (Part::Pointer(bounds(n).0), Part::Pointer(bounds(n).1)),
        Part::Signed(n) => {
            let (least, greatest) = bounds(n.unsigned_abs());
            (negative(greatest), negative(least))
        }
        other => (other, other),
    }
}

fn sum_cell(sum: i128) -> Cell {
    match (u64::try_from(sum), i64::try_from(sum)) {
        (Ok(sum), _) => Cell::Count(sum),
        (_, Ok(sum)) => Cell::Integer(sum).shown_as(format!("-{}", grouped(sum.unsigned_abs()))),
        _ => Cell::Number(sum as f64, 0),
    }
}

impl Visitor for Hist {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        if hit.sample.is_gap() {
            return Ok(());
        }
        let (parts, plan) = (&mut self.parts, &self.plans[hit.sample.event as usize]);
        self.keys.read_sample(hit.sample, tables, parts);
        if self.keys.keys().iter().any(Key::is_of_code) {
            self.keys.read_frame(hit.stack.innermost(tables), parts);
        }
        if !parts.is_empty() && parts.iter().all(|part| *part == Part::None) {
            return Ok(());
        }
        if let Some(last) = parts.last_mut().filter(|_| self.options.log2) {
            *last = bucket(*last).0;
        }
        parts.insert(0, Part::Text(plan.event));
        let bin = match self.bins.get_mut(parts.as_slice()) {
            Some(bin) => bin,
            None => self.bins.entry(parts.clone()).or_default(),
        };
        let hits = if plan.is_sampled { hit.period } else { 1 };
        bin.samples += 1;
        bin.hits = bin.hits.saturating_add(hits);
        bin.is_estimate |= plan.is_sampled;
        bin.is_inexact |= !plan.is_exact;
        bin.sums.resize(plan.sums.len(), None);
        for (sum, field) in bin.sums.iter_mut().zip(&plan.sums) {
            let value = field.as_ref().and_then(|field| field.read(&hit.sample.fields));
            if let Some(number) = value.and_then(|value| value.as_integer()) {
                *sum = Some(sum.unwrap_or(0).saturating_add(number.saturating_mul(hits.into())));
            }
        }
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        self.keys.follow(item, wanted, tables);
        if let Item::Start = item {
            self.plans = tables.header().events.iter().map(|event| self.plan(event)).collect();
        }
        Ok(())
    }
}

impl View for Hist {
    fn table(&self, summary: &Summary, _: Format) -> Result<(Table, Coverage), Unanswerable> {
        self.keys.check("--by")?;
        self.options.sums.iter().try_for_each(|name| self.keys.check_field("--sum", name))?;
        let mut bins: Vec<_> = self.bins.iter().collect();
        bins.sort_by_key(|(parts, bin)| {
            (parts[0], Reverse(if self.options.log2 { 0 } else { bin.hits }), *parts)
        });
        let coverage = Coverage::showing(summary, bins.iter().map(|(_, bin)| bin.samples).sum());
        let mut table = coverage.table(self.columns());
        for of_event in bins.chunk_by(|a, b| a.0[0] == b.0[0]) {
            let hits = of_event.iter().map(|(_, bin)| bin.hits);
            let (most, all) = (hits.clone().max().unwrap_or(0), hits.fold(0, u64::saturating_add));
            for (parts, bin) in of_event {
                let Part::Text(event) = parts[0] else { continue };
                let mut cells = self.key_cells(&self.events[event], &parts[1..]);
                cells.extend([
                    Cell::Count(bin.samples),
                    bin.is_estimate.then_some(Cell::Count(bin.hits)).into(),
                    Cell::Percent(percent(bin.hits, all)),
                ]);
                cells.extend(bin.sums.iter().map(|sum| sum.map(sum_cell).into()));
                cells.push(Cell::Bar(percent(bin.hits, most) / 100.0));
                table.row(cells);
            }
        }
        super::timing::note_inexactness(
            bins.iter().any(|(_, bin)| bin.is_inexact),
            summary,
            &mut table,
        );
        Ok((table, coverage))
    }
}
