//! Counts events without sampling them: the work of `pstat`.

mod attach;
mod counters;
mod descendants;
mod figures;
mod late;
mod measurement;
mod open_counter;
mod opener;
mod report;
mod settings;

use std::io;
use std::time::{Duration, Instant};

use counters::Counters;
pub use figures::Figure;
use late::LateProcesses;
use measurement::Measurement;
pub use measurement::Part;
pub use report::{Count, Mean, Report, Row};
pub use settings::{Settings, Split};

use crate::Error;
use crate::events::Selection;
use crate::sys::usage::children_times;
use crate::target::{Run, Stop};

/// Counts `selection` over `run`, and gives the command's exit status: the first that is not 0.
///
/// `show` gets each interval's report, or else one for all runs. `say` gets notices.
pub fn count(
    run: &mut Run,
    selection: &Selection,
    settings: &Settings,
    show: &mut dyn FnMut(&Report) -> io::Result<()>,
    say: &dyn Fn(&str),
) -> Result<u8, Error> {
    let mut show = |runs: &[Measurement]| {
        show(&Report::new(&selection.events, runs)).map_err(Error::during("write the counts"))
    };
    let unwatched = run.target().unwatched_children().filter(|_| !settings.no_inherit);
    run.notice().into_iter().chain(unwatched).for_each(|notice| say(&notice));
    let mut runs = Vec::new();
    let mut status = 0;
    for run_index in 0..=settings.repeats {
        let (mut counters, late) = attach::open(run, selection, settings)?;
        if run_index == 0 {
            counters.notices.drain(..).for_each(|notice| say(&notice));
        }
        let (measurement, stop) = measure(run, &mut counters, late, settings, &mut show)?;
        if run_index == 0 {
            counters.notices.iter().for_each(|notice| say(notice));
        }
        let is_interrupted = stop == Stop::Interrupted || run.tasks_ended();
        // A run that was cut short would pull the mean down.
        if !is_interrupted || runs.is_empty() {
            runs.push(measurement);
        }
        if is_interrupted || run_index == settings.repeats {
            show(&runs)?;
        }
        let own_status = run.finish(say);
        status = if status == 0 { own_status } else { status };
        if is_interrupted {
            break;
        }
    }
    Ok(status)
}

/// One run. Its last interval, which may be all of it, is returned and not shown.
fn measure(
    run: &mut Run,
    counters: &mut Counters,
    mut late: Option<LateProcesses<'_>>,
    settings: &Settings,
    show: &mut dyn FnMut(&[Measurement]) -> Result<(), Error>,
) -> Result<(Measurement, Stop), Error> {
    let used_before = children_times();
    if let Some(delay) = settings.delay {
        run.start()?;
        if run.wait(Some(Instant::now() + delay)) != Stop::Deadline {
            counters
                .notices
                .push("the run ended before --delay was over, so nothing is counted".into());
        }
    }
    let start = Instant::now();
    counters.enable()?;
    run.start()?;
    let end = settings.duration.map(|duration| start + duration);
    let mut shown_until = Duration::ZERO;
    loop {
        let tick = settings.interval.map(|interval| start + next_multiple(shown_until, interval));
        let deadline = tick.into_iter().chain(end).min();
        let stop = match &mut late {
            Some(late) => late.wait(run, counters, deadline)?,
            None => counters.wait(run, deadline),
        };
        let is_last = stop != Stop::Deadline || end.is_some_and(|end| Instant::now() >= end);
        if is_last {
            counters.disable()?;
        }
        let now = start.elapsed();
        let mut measurement = counters.advance(shown_until..now)?;
        if is_last {
            let is_whole_command = settings.delay.is_none() && settings.interval.is_none();
            if is_whole_command && run.command_status().is_some() {
                let used = children_times();
                measurement.command_times = Some([0, 1].map(|mode| used[mode] - used_before[mode]));
            }
            return Ok((measurement, stop));
        }
        show(&[measurement])?;
        shown_until = now;
    }
}

/// Intervals keep to a grid, so that they do not drift.
fn next_multiple(after: Duration, interval: Duration) -> Duration {
    let into_interval = after.as_nanos() % interval.as_nanos().max(1);
    after + interval - Duration::from_nanos(into_interval as u64)
}
