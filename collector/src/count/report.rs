//! The counts of one interval, or their means over several runs.

use std::collections::BTreeSet;
use std::time::Duration;

use perfpipe_formats::Event;

use super::figures::{Figure, figure};
use super::measurement::{Measurement, Part, State};
use crate::events::ResolvedEvent;

/// What `pstat` shows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// By part, then in the events' order.
    pub rows: Vec<Row>,
    /// How many runs the means are over.
    pub runs: usize,
    /// When the last run or the interval ended, from the start of counting.
    pub end: Duration,
    /// How long a run or the interval took, in nanoseconds.
    pub elapsed_ns: Mean,
    /// The user and system time of the command and the children that it waited for, likewise.
    pub command_ns: Option<[Mean; 2]>,
}

/// One event in one part of the target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// The event's name.
    pub event: String,
    /// What the row covers.
    pub part: Part,
    /// `nanoseconds`, `cycles`, `events`, or a PMU's own, such as `Joules`.
    pub unit: String,
    /// Kernel mode was left out for lack of permission.
    pub user_only: bool,
    /// The count, or why there is none.
    pub count: Result<Count, String>,
    /// What follows from it and its neighbours.
    pub figure: Option<Figure>,
}

/// A count, scaled up if the event was multiplexed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Count {
    /// In the row's unit.
    pub value: Mean,
    /// How much of the time the event had a counter, from 0 to 100.
    pub running_percent: f64,
}

/// A value over the runs.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mean {
    /// The mean.
    pub mean: f64,
    /// The standard deviation of one run; `None` with a single run.
    pub deviation: Option<f64>,
    /// The standard error of the mean, in percent of it; `None` with a single run.
    pub spread_percent: Option<f64>,
}

impl Mean {
    fn of(values: &[f64]) -> Self {
        let runs = values.len() as f64;
        let mean = values.iter().sum::<f64>() / runs;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let deviation = (runs > 1.0).then(|| (squares / (runs - 1.0)).sqrt());
        let spread = |deviation: f64| 100.0 * deviation / runs.sqrt() / mean.max(f64::MIN_POSITIVE);
        Self { mean, deviation, spread_percent: deviation.map(spread) }
    }

    fn of_times(times: impl Iterator<Item = Duration>) -> Self {
        Self::of(&times.map(|time| time.as_nanos() as f64).collect::<Vec<_>>())
    }
}

impl Report {
    /// `runs` is not empty.
    pub(super) fn new(events: &[ResolvedEvent], runs: &[Measurement]) -> Self {
        let elapsed_ns = Mean::of_times(runs.iter().map(|run| run.span.end - run.span.start));
        let parts = runs.iter().flat_map(|run| run.tallies.keys().map(|(part, _)| part));
        let mut rows = Vec::new();
        for part in parts.collect::<BTreeSet<_>>() {
            let row = |(index, event)| Some((event, row(event, index, part, runs)?));
            let mut of_part: Vec<_> = events.iter().enumerate().filter_map(row).collect();
            add_figures(&mut of_part, elapsed_ns.mean);
            rows.extend(of_part.into_iter().map(|(_, row)| row));
        }
        let is_split = rows.iter().any(|row| row.part != Part::Whole);
        for (index, state) in runs[0].states.iter().enumerate() {
            if let State::Refused(reason) = state {
                let position = if is_split { rows.len() } else { index.min(rows.len()) };
                rows.insert(position, Row::new(&events[index], &Part::Whole, Err(reason.clone())));
            }
        }
        let times: Option<Vec<_>> = runs.iter().map(|run| run.command_times).collect();
        let by_mode = |times: Vec<[Duration; 2]>| {
            [0, 1].map(|mode| Mean::of_times(times.iter().map(|t| t[mode])))
        };
        let end = runs[runs.len() - 1].span.end;
        Self { rows, runs: runs.len(), end, elapsed_ns, command_ns: times.map(by_mode) }
    }
}

impl Row {
    fn new(event: &ResolvedEvent, part: &Part, count: Result<Count, String>) -> Self {
        let unit = Some(&event.display_unit).filter(|unit| !unit.is_empty());
        Self {
            event: event.description.name.clone(),
            part: part.clone(),
            unit: unit.unwrap_or(&event.description.unit).clone(),
            user_only: false,
            count,
            figure: None,
        }
    }

    /// Whether the value is a time in nanoseconds.
    pub(crate) fn is_time(&self) -> bool {
        self.unit == Event::NANOSECONDS
    }
}

/// Fills in the figures of one part's rows.
fn add_figures(rows: &mut [(&ResolvedEvent, Row)], elapsed_ns: f64) {
    let value = |row: &Row| row.count.as_ref().ok().map(|count| count.value.mean);
    let counts: Vec<_> =
        rows.iter().filter_map(|(event, row)| Some((*event, value(row)?))).collect();
    for (event, row) in rows {
        row.figure = value(row).and_then(|count| figure(event, count, &counts, elapsed_ns));
    }
}

/// `None` if the event was not opened for this part.
fn row(event: &ResolvedEvent, index: usize, part: &Part, runs: &[Measurement]) -> Option<Row> {
    let key = (part.clone(), index);
    let tallies: Vec<_> = runs.iter().filter_map(|run| run.tallies.get(&key)).collect();
    tallies.first()?;
    let values: Vec<_> =
        tallies.iter().filter_map(|tally| Some(tally.estimate()? * event.scale)).collect();
    let enabled: f64 = tallies.iter().map(|tally| tally.enabled_ns as f64).sum();
    let running: f64 = tallies.iter().map(|tally| tally.running_ns as f64).sum();
    let running_percent = if enabled > 0.0 { 100.0 * (running / enabled) } else { 100.0 };
    let count = match values.is_empty() {
        true => {
            Err("it never had a turn on a counter; run longer, or count fewer events at once"
                .into())
        }
        false => Ok(Count { value: Mean::of(&values), running_percent }),
    };
    // A clock runs in both modes, whatever it is told.
    let row = Row::new(event, part, count);
    Some(Row { user_only: runs[0].states[index] == State::UserOnly && !row.is_time(), ..row })
}

#[cfg(test)]
mod tests {
    use super::Mean;

    #[test]
    fn the_spread_is_the_standard_error_of_the_mean() {
        let mean = Mean::of(&[97.0, 101.0, 101.0, 101.0]);
        assert_eq!((mean.mean, mean.deviation, mean.spread_percent), (100.0, Some(2.0), Some(1.0)));
        assert_eq!(Mean::of(&[0.0, 0.0]).spread_percent, Some(0.0));
        assert_eq!(Mean::of(&[5.0]).deviation, None);
    }
}
