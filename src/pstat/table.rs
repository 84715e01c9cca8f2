//! Lays a report out as a table.

use perfpipe_collector::count::{Count, Figure, Mean, Part, Report, Row, Settings, Split};
use perfpipe_formats::Event;
use perfpipe_reporter::table::{Cell, Column, Table, duration, grouped};

/// Which columns there are.
pub(super) struct Layout {
    pub(super) has_intervals: bool,
    has_repeats: bool,
    split: Split,
}

impl Layout {
    pub(super) fn new(settings: &Settings) -> Self {
        let (has_intervals, has_repeats) = (settings.interval.is_some(), settings.repeats > 0);
        Self { has_intervals, has_repeats, split: settings.split }
    }

    pub(super) fn table(&self) -> Table {
        let mut columns =
            Vec::from_iter(self.has_intervals.then(|| Column::new("time_ns", "Time")));
        match self.split {
            Split::Cpu => columns.push(Column::new("cpu", "CPU")),
            Split::Thread => {
                columns.extend([Column::new("tid", "Thread"), Column::new("comm", "Name")])
            }
            _ => {}
        }
        columns.extend([
            Column::new("event", "Event"),
            Column::new("value", "Count"),
            Column::data("unit"),
        ]);
        if self.has_repeats {
            columns.extend([Column::data("stddev"), Column::new("spread_percent", "Spread")]);
        }
        columns.extend([Column::data("running_percent"), Column::display("Measured")]);
        columns.extend([Column::new("metric", "Which is"), Column::new("metric_unit", "")]);
        columns.extend([Column::data("user_only"), Column::data("reason")]);
        Table::new(columns)
    }

    /// Only the first of several intervals explains what is not counted.
    pub(super) fn fill(&self, table: &mut Table, report: &Report, is_first: bool) {
        for row in &report.rows {
            table.row(self.cells(row, report));
        }
        if is_first {
            explain(table, &report.rows);
        }
        if self.has_intervals {
            table.field("elapsed_ns", report.end.as_nanos() as u64);
        } else {
            add_times(table, report);
        }
    }

    fn cells(&self, row: &Row, report: &Report) -> Vec<Cell> {
        let time = || {
            Cell::Duration(report.end.as_nanos() as u64)
                .shown_as(format!("{:.3} s", report.end.as_secs_f64()))
        };
        let mut cells = Vec::from_iter(self.has_intervals.then(time));
        match (&row.part, self.split) {
            (Part::Cpu(cpu), _) => cells.push(Cell::Integer((*cpu).into())),
            (Part::Thread(tid, name), _) => {
                cells.extend([Cell::Integer((*tid).into()), Cell::name(name)])
            }
            (_, Split::Cpu) => cells.push(Cell::Empty),
            (_, Split::Thread) => cells.extend([Cell::Empty, Cell::Empty]),
            _ => {}
        }
        let count = row.count.as_ref().ok();
        let shown_name = format!("{}{}", row.event, if row.user_only { " (user)" } else { "" });
        cells.extend([
            Cell::name(&row.event).shown_as(shown_name),
            value(row),
            Cell::text(&row.unit),
        ]);
        if self.has_repeats {
            let spread = |percent| Cell::Percent(percent).shown_as(format!("±{percent:.2}%"));
            cells.push(
                count.and_then(|count| count.value.deviation).map(|d| Cell::Number(d, 0)).into(),
            );
            cells.push(count.and_then(|count| count.value.spread_percent).map(spread).into());
        }
        let running = |count: &Count| Cell::Percent(count.running_percent);
        cells.extend([
            count.map(running).into(),
            count.filter(|count| is_scaled(count)).map(running).into(),
        ]);
        cells
            .extend([row.figure.map(figure).into(), row.figure.map(|f| Cell::text(f.unit)).into()]);
        cells.extend([Cell::Flag(row.user_only), row.count.as_ref().err().map(Cell::text).into()]);
        cells
    }
}

fn is_scaled(count: &Count) -> bool {
    count.running_percent < 99.995
}

fn value(row: &Row) -> Cell {
    let Ok(Count { value: Mean { mean, .. }, .. }) = row.count else {
        return Cell::Empty.shown_as("not counted");
    };
    match row.unit.as_str() {
        Event::NANOSECONDS => Cell::Duration(mean.round() as u64),
        Event::CYCLES | Event::EVENTS => Cell::Count(mean.round() as u64),
        unit => Cell::Number(mean, 2).shown_as(format!("{mean:.2} {unit}")),
    }
}

fn figure(figure: Figure) -> Cell {
    let cell = Cell::Number(figure.value, if figure.value < 100.0 { 3 } else { 0 });
    if figure.value < 1000.0 { cell } else { cell.shown_as(grouped(figure.value.round() as u64)) }
}

/// One line for each distinct reason, and one if anything was scaled.
fn explain(table: &mut Table, rows: &[Row]) {
    let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
    for (event, reason) in
        rows.iter().filter_map(|row| Some((&*row.event, row.count.as_ref().err()?)))
    {
        match reasons.iter_mut().find(|(known, _)| known == reason) {
            Some((_, events)) if events.contains(&event) => {}
            Some((_, events)) => events.push(event),
            None => reasons.push((reason, vec![event])),
        }
    }
    for (reason, events) in reasons {
        table.below(format!("{}: {reason}", events.join(", ")));
    }
    if rows.iter().any(|row| row.count.as_ref().is_ok_and(is_scaled)) {
        table.below("Events took turns on the counters; each is scaled up from the share of time that it was measured.");
    }
}

fn add_times(table: &mut Table, report: &Report) {
    let mut times = vec![("elapsed", report.elapsed_ns)];
    times.extend(["user", "system"].into_iter().zip(report.command_ns.into_iter().flatten()));
    let mut phrases = Vec::new();
    for (name, time) in times {
        let ns = time.mean.round() as u64;
        let spread = time.spread_percent.map(|percent| format!(" ±{percent:.2}%"));
        phrases.push(format!("{}{} {name}", duration(ns), spread.unwrap_or_default()));
        table.field(&format!("{name}_ns"), ns);
    }
    if let Some(deviation) = report.elapsed_ns.deviation {
        table.field("elapsed_stddev_ns", deviation.round() as u64);
        phrases.push(format!("means of {} runs", report.runs));
    }
    table.field("runs", report.runs);
    table.below(phrases.join(", "));
}
