//! A whole profile, in numbers that outlast the streams, for formats that are written in
//! one piece.

use std::io;

use perfpipe_formats::Label;
use perfpipe_formats::named::{Item, State, Tables, ThreadId};
use perfpipe_profile::{
    CallTree, Detail, Hit, Marker, Memo, NodeId, Numbering, Strings, Summary, Visitor,
};
use rustc_hash::FxHashMap;

use crate::markers::{MarkerSource, TimeMarker};
use crate::timelines::{Timed, Timelines};

/// Where a recording comes from.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub(crate) host: String,
    pub(crate) labels: Vec<Label>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Thread {
    pub(crate) origin: u32,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) name: u32,
    pub(crate) process_name: u32,
}

/// One sample, or without a timeline all those with one stack.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Entry {
    /// Nanoseconds since 1970, or since the recording began if its date is unknown.
    #[prost(fixed64, tag = "1")]
    pub(crate) time_ns: u64,
    #[prost(uint32, tag = "2")]
    pub(crate) stack: NodeId,
    #[prost(bool, tag = "3")]
    pub(crate) is_wait: bool,
    /// Its samples; a gap has none.
    #[prost(uint64, tag = "4")]
    pub(crate) count: u64,
    #[prost(uint64, tag = "5")]
    pub(crate) period: u64,
    /// The same as time, if its event measures any.
    #[prost(uint64, tag = "6")]
    pub(crate) duration_ns: u64,
}

impl Timed for Entry {
    fn time_ns(&self) -> u64 {
        self.time_ns
    }
}

/// A thread's number, and a measure's.
pub(crate) type Lane = (u32, usize);

pub(crate) struct Profile {
    pub(crate) tree: CallTree,
    /// The names of threads and processes.
    pub(crate) strings: Strings,
    pub(crate) origins: Numbering<Origin>,
    pub(crate) threads: Numbering<Thread>,
    /// When the first recording began and the last one ended, on the clock of the entries.
    pub(crate) span_ns: Option<(u64, u64)>,
    /// The command line of the first recording.
    pub(crate) title: String,
    /// By thread.
    pub(crate) markers: Timelines<u32, TimeMarker>,
    /// Present if markers are wanted.
    marker_source: Option<MarkerSource>,
    /// A wait is recorded when it ends, so entries do not arrive in the order of time.
    pub(crate) entries: Timelines<Lane, Entry>,
    /// The sum of each lane's periods.
    totals: FxHashMap<Lane, u64>,
    /// The entries that are still being added up; `None` for a timeline, which merges nothing.
    merged: Option<FxHashMap<(Lane, NodeId), Entry>>,
    threads_by_id: Memo<Vec<Option<u32>>>,
}

impl Visitor for Profile {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        let stack = self.tree.add(CallTree::ROOT, hit.stack, tables);
        let lane = (self.thread(hit.sample.thread, tables), hit.measure);
        let time_ns = wall_time(hit.sample.time_ns, tables);
        let source = self.marker_source.as_ref();
        if let Some(marker) = source.and_then(|it| it.of(hit, time_ns, tables)) {
            self.markers.add(lane.0, marker)?;
        }
        let is_wait = hit.sample.state() != State::Cpu;
        let Hit { period, duration_ns, .. } = hit;
        self.add(lane, Entry { time_ns, stack, is_wait, count: hit.samples(), period, duration_ns })
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        if let (Item::Start, Some(source)) = (item, &mut self.marker_source) {
            source.start(tables.header());
        }
        if let (Item::End(end), true) = (item, wanted) {
            let header = tables.header();
            let span = (header.wall_start_ns, wall_time(end.time_ns, tables));
            let (start, end) = self.span_ns.unwrap_or(span);
            self.span_ns = Some((start.min(span.0), end.max(span.1)));
            if self.title.is_empty() {
                self.title = header.command_line.join(" ");
            }
        }
        Ok(())
    }
}

impl Profile {
    /// A profile with an entry for each sample.
    pub(crate) fn timeline() -> Self {
        let (strings, origins, threads, title, totals, threads_by_id) = Default::default();
        let (tree, span_ns, merged) = (CallTree::new(Detail::ALL), None, None);
        let (markers, marker_source, entries) = Default::default();
        Self {
            tree,
            strings,
            origins,
            threads,
            span_ns,
            title,
            markers,
            marker_source,
            entries,
            totals,
            merged,
            threads_by_id,
        }
    }

    /// A timeline that also has markers.
    pub(crate) fn with_markers() -> Self {
        Self { marker_source: Some(MarkerSource::default()), ..Self::timeline() }
    }

    /// A profile with an entry for each stack of each lane.
    pub(crate) fn of_sums() -> Self {
        Self { merged: Some(FxHashMap::default()), ..Self::timeline() }
    }

    /// Adds the stack `[lost]`, in a thread of its own at the end of time.
    pub(crate) fn add_losses(&mut self, summary: &Summary) -> io::Result<()> {
        for (index, measure) in
            summary.measures.iter().enumerate().filter(|(_, m)| m.lost_period > 0)
        {
            let origin = self.origins.number(Origin::default());
            let name = self.strings.number(Marker::Lost.name());
            let thread = Thread { origin, name, process_name: name, ..Thread::default() };
            let (lane, stack) = (
                (self.threads.number(thread), index),
                self.tree.child_marked(CallTree::ROOT, Marker::Lost),
            );
            let (time_ns, period) = (self.span_ns.unwrap_or_default().1, measure.lost_period);
            let (count, duration_ns) = (measure.lost, measure.lost_ns());
            self.add(lane, Entry { time_ns, stack, is_wait: false, count, period, duration_ns })?;
        }
        Ok(())
    }

    /// Makes the entries and the markers ready to be read.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        self.tree.drop_caches();
        let mut sums: Vec<_> = self.merged.take().into_iter().flatten().collect();
        sums.sort_unstable_by_key(|(key, _)| *key);
        sums.into_iter().try_for_each(|((lane, _), entry)| self.entries.add(lane, entry))?;
        self.entries.sort();
        self.markers.sort();
        Ok(())
    }

    /// Each lane with the sum of its periods: the main measure first, and there the heaviest thread.
    pub(crate) fn lanes(&self, summary: &Summary) -> Vec<(Lane, u64)> {
        let main = summary.main_measure();
        let mut lanes: Vec<_> = self.totals.iter().map(|(lane, total)| (*lane, *total)).collect();
        lanes.sort_by_key(|&((thread, measure), total)| {
            (Some(measure) != main, measure, std::cmp::Reverse(total), thread)
        });
        lanes
    }

    /// What tells a lane from those of other recordings and measures, such as ` (host, cycles)`.
    pub(crate) fn qualifier(&self, (thread, measure): Lane, summary: &Summary) -> String {
        let origin = &self.origins[self.threads[thread].origin];
        let is_labelled = |origin: &&Origin| !origin.labels.is_empty();
        let mut parts = Vec::new();
        parts.extend((summary.hosts.len() > 1).then(|| origin.host.clone()));
        if self.origins.values().iter().filter(is_labelled).nth(1).is_some() {
            parts.extend(origin.labels.iter().map(|own| format!("{}={}", own.key, own.value)));
        }
        if summary.main_measure() != Some(measure) {
            parts.push(summary.measures[measure].name());
        }
        parts.retain(|part| !part.is_empty());
        if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) }
    }

    /// The profile's name in a viewer, which says so if it is incomplete.
    pub(crate) fn name(&self, summary: &Summary) -> String {
        let title = if self.title.is_empty() { "perfpipe" } else { &self.title };
        format!("{title}{}", if summary.ledger.cut.is_some() { " (cut off)" } else { "" })
    }

    fn add(&mut self, lane: Lane, entry: Entry) -> io::Result<()> {
        let total = self.totals.entry(lane).or_default();
        *total = total.saturating_add(entry.period);
        let Some(merged) = &mut self.merged else { return self.entries.add(lane, entry) };
        let add = |sum: &mut Entry| {
            sum.count = sum.count.saturating_add(entry.count);
            sum.period = sum.period.saturating_add(entry.period);
            sum.duration_ns = sum.duration_ns.saturating_add(entry.duration_ns);
        };
        merged.entry((lane, entry.stack)).and_modify(add).or_insert(entry);
        Ok(())
    }

    fn thread(&mut self, id: ThreadId, tables: &Tables) -> u32 {
        *self.threads_by_id.entry(id, tables).get_or_insert_with(|| {
            let (header, thread) = (tables.header(), tables.thread(id));
            let origin = Origin { host: header.host.clone(), labels: header.labels.clone() };
            self.threads.number(Thread {
                origin: self.origins.number(origin),
                pid: thread.pid,
                tid: thread.tid,
                name: self.strings.number(tables.string(thread.name)),
                process_name: self.strings.number(tables.string(thread.process_name)),
            })
        })
    }
}

fn wall_time(time_ns: u64, tables: &Tables) -> u64 {
    let header = tables.header();
    header.wall_start_ns.saturating_add(time_ns.saturating_sub(header.start_ns))
}
