//! The critical path: what the end of a recording had to wait for, all the way back to its start.

mod gathering;
mod stream;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use perfpipe_formats::named::State;
use perfpipe_profile::{CallTree, Marker, Summary};
use rustc_hash::FxHashMap;

use self::gathering::MOST_RECORDS;
pub use self::gathering::Path;
use self::timeline::{Place, Step, walk};
use super::Coverage;
use super::view::{Unanswerable, View, percent};
use crate::table::{Cell, Column, Format, Table, duration, grouped};

/// A part of the path with one stack.
#[derive(Clone, Copy)]
struct Part {
    since_ns: u64,
    length_ns: u64,
    state: State,
    place: Place,
    is_lost: bool,
}

impl Path {
    /// The path's stretch of time, and its parts, which add up to that.
    fn parts(&self) -> Result<(Range<u64>, Vec<Part>), Unanswerable> {
        self.needs.check_wakers()?;
        let refuse = |text: &str| Err(Unanswerable(text.to_owned()));
        if self.has_several_recordings {
            return refuse("a path lies in one recording: give one, or all its parts in order");
        } else if self.records > MOST_RECORDS {
            let most = grouped(MOST_RECORDS as u64);
            return refuse(&format!(
                "a path can span at most {most} waits and samples: record less"
            ));
        }
        let Some((_, last_ns, tid)) = self.last else {
            return refuse("no thread that passes the filters was recorded in that time");
        };
        let window = self.window();
        // A thread that is not waiting at the window's end is running then, unless it has exited.
        let is_alive = |end_ns| {
            let timeline = &self.threads[&tid];
            let last_wait_ns = timeline.waits.last().map(|wait| wait.until_ns);
            last_wait_ns.max(timeline.samples.last().map(|sample| sample.0)) >= Some(end_ns)
        };
        let end_ns = window.end.min(self.end.time_ns.max(last_ns));
        let is_whole = is_alive(end_ns) || !self.has_window() && self.is_last(last_ns);
        let window = window.start..window.start.max(if is_whole { end_ns } else { last_ns });
        let mut parts = Vec::new();
        let mut runs = Vec::new();
        for step in walk(&self.threads, tid, window.clone()) {
            match step {
                Step::Ran(tid, time) => runs.push((tid, time)),
                Step::Waited(wait) => parts.push(Part {
                    since_ns: wait.since_ns,
                    length_ns: wait.until_ns - wait.since_ns,
                    state: wait.state,
                    place: wait.place,
                    is_lost: wait.is_lost,
                }),
            }
        }
        self.share_out(runs, &mut parts);
        parts.sort_by_key(|part| part.since_ns);
        Ok((window, parts))
    }

    /// Whether no thread was on a CPU after `time_ns`.
    fn is_last(&self, time_ns: u64) -> bool {
        self.threads.values().all(|it| it.samples.last().is_none_or(|last| last.0 <= time_ns))
    }

    /// Most runs are too short for a sample of their own. So the time that the threads of one name
    /// ran on the path is divided evenly among their samples there.
    fn share_out(&self, runs: Vec<(u32, Range<u64>)>, parts: &mut Vec<Part>) {
        let part = |since_ns, place| Part {
            since_ns,
            length_ns: 0,
            state: State::Cpu,
            place,
            is_lost: false,
        };
        let mut by_name = BTreeMap::<&str, (Part, Vec<Part>)>::new();
        for (tid, time) in runs {
            let timeline = &self.threads[&tid];
            let first = timeline.names.partition_point(|name| name.0 <= time.start).max(1) - 1;
            let names = &timeline.names[first..];
            let mut since_ns = time.start;
            for (index, &(_, thread)) in names.iter().enumerate() {
                let until_ns = names.get(index + 1).map_or(time.end, |next| next.0.min(time.end));
                let unsampled = Place { thread, node: CallTree::ROOT, function: 0, cause: 0 };
                let entry = by_name.entry(&self.names[thread].name);
                let (all, sampled) = entry.or_insert((part(since_ns, unsampled), Vec::new()));
                all.length_ns += until_ns - since_ns;
                let samples = &timeline.samples;
                let samples = samples[samples.partition_point(|it| it.0 < since_ns)..].iter();
                sampled.extend(samples.take_while(|it| it.0 < until_ns).map(|it| part(it.0, it.1)));
                since_ns = until_ns;
                if since_ns == time.end {
                    break;
                }
            }
        }
        for (all, sampled) in by_name.into_values() {
            let count = sampled.len() as u64;
            let length = |index| all.length_ns / count + u64::from(index < all.length_ns % count);
            parts.extend(
                (0..).zip(sampled).map(|(index, it)| Part { length_ns: length(index), ..it }),
            );
            parts.extend((count == 0 && all.length_ns > 0).then_some(all));
        }
    }
}

fn state_name(state: State) -> &'static str {
    match state {
        State::Cpu => "running",
        State::Blocked => "blocked",
        State::Runnable => "runnable",
        State::OffCpu => "off-cpu",
    }
}

impl View for Path {
    fn table(&self, summary: &Summary, _: Format) -> Result<(Table, Coverage), Unanswerable> {
        let (window, parts) = self.parts()?;
        let mut rows = FxHashMap::<_, (u64, u64)>::default();
        let mut uncertain_ns = 0;
        for Part { since_ns, length_ns, state, place, is_lost } in parts {
            let function = Some(self.texts.get(place.function)).filter(|name| !name.is_empty());
            let function = function.unwrap_or(Marker::Unsampled.name());
            let name = self.names[place.thread].name.as_str();
            let key = (name, function, state_name(state), self.texts.get(place.cause));
            rows.entry(key).or_insert((0, since_ns)).0 += length_ns;
            uncertain_ns += if is_lost || state == State::OffCpu { length_ns } else { 0 };
        }
        let mut rows: Vec<_> = rows.into_iter().collect();
        rows.sort_by_key(|&(key, (ns, _))| (Reverse(ns), key));
        let coverage = Coverage::of(summary);
        let mut table = coverage.table([
            Column::new("percent", "Share"),
            Column::new("total_ns", "Time"),
            Column::new("first_at_ns", "First at").spare(),
            Column::new("state", "State"),
            Column::new("comm", "Thread"),
            Column::new("function", "Function"),
            Column::new("cause", "Waiting for").optional(),
        ]);
        let elapsed_ns = window.end - window.start;
        for ((name, function, state, cause), (ns, first_ns)) in rows {
            let at_ns = self.header.as_ref().map_or(0, |header| header.offset_ns(first_ns));
            table.row([
                Cell::Percent(percent(ns, elapsed_ns)),
                Cell::Duration(ns),
                Cell::offset(at_ns),
                Cell::text(state),
                Cell::name(name),
                Cell::function("", function),
                (!cause.is_empty()).then(|| Cell::text(cause)).into(),
            ]);
        }
        table.above(format!("The critical path of {}", duration(elapsed_ns)));
        table.field("elapsed_ns", elapsed_ns);
        self.needs.note(uncertain_ns, &mut table);
        if uncertain_ns > 0 {
            table.below("Before such a wait, the path may follow the wrong thread.");
        }
        Ok((table, coverage))
    }
}
