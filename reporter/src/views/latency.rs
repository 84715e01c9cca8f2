//! The time from each entry probe to its return probe, with nested calls as a tree.

use std::cmp::Reverse;

use perfpipe_formats::named::{Sample, Tables};
use perfpipe_formats::{Event, EventKind, Field, Header};
use perfpipe_profile::call_events::{is_return, probed_function};
use perfpipe_profile::{Numbering, Summary};
use rustc_hash::FxHashMap;

use super::Coverage;
use super::outline::{self, Chains};
use super::roster::{Per, Task};
use super::slowest::CallEntry;
use super::timed_calls::{Pairing, Row, Tally, TimedCalls};
use super::timing::{Timing, integer};
use super::view::{Unanswerable, View};
use crate::table::{Cell, Column, Format, Table};

/// The kernel follows this many of a thread's calls to their user-space return probes.
const USER_NESTING: usize = 64;
/// More open calls than this in one thread have lost their returns.
const NESTING: usize = 1024;

/// The latency view.
pub type Latency = TimedCalls<ProbePairing>;

/// Pairs the hits of entry probes with those of their return probes.
#[derive(Default)]
pub struct ProbePairing {
    is_flat: bool,
    probes: Numbering<String>,
    /// By event of the current stream.
    roles: Vec<Option<Role>>,
    /// The calls that each thread is in, outermost first.
    open: FxHashMap<Task, Vec<Call>>,
    paths: Numbering<Path>,
    /// By path.
    figures: Vec<Figures>,
}

struct Role {
    probe: u32,
    is_return: bool,
    is_user: bool,
    is_paired: bool,
    result: Option<Field>,
}

/// A probe, reached through the probes before it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    group: Task,
    parent: Option<u32>,
    probe: u32,
}

struct Call {
    details: Option<CallEntry>,
    path: u32,
    probe: u32,
    time_ns: u64,
    /// The time of the probed calls that it has made.
    nested_ns: u64,
    /// The time that its recursive calls have added to the total already.
    counted_ns: u64,
    is_wanted: bool,
}

#[derive(Default)]
struct Figures {
    timing: Timing,
    /// A recursive call adds nothing to this.
    total_ns: u64,
    own_ns: u64,
}

impl Latency {
    /// A view that has seen nothing. If it `is_flat`, a probe has one row whatever calls it.
    pub fn new(per: Per, is_flat: bool) -> Self {
        Self::with(ProbePairing { is_flat, ..ProbePairing::default() }, per)
    }
}

impl Pairing for ProbePairing {
    fn abandon(&mut self) -> u64 {
        let calls = self.open.drain().flat_map(|(_, calls)| calls);
        calls.filter(|call| call.is_wanted).count() as u64
    }

    fn start(&mut self, header: &Header) {
        let sides: FxHashMap<_, _> =
            header.events.iter().filter_map(|e| Some(((&e.probe, is_return(e)?), e))).collect();
        let role = |event: &Event| {
            let is_return = is_return(event)?;
            // Of two events on one side of a probe, one is enough.
            sides.get(&(&event.probe, is_return)).filter(|e| std::ptr::eq(**e, event))?;
            let other = sides.get(&(&event.probe, !is_return)).filter(|e| !e.internal)?;
            Some(Role {
                probe: self.probes.number_of(event.probe.as_str()),
                is_return,
                is_user: matches!(event.kind(), EventKind::Uprobe | EventKind::Uretprobe),
                is_paired: event.records_every_hit() && other.records_every_hit(),
                result: event.field("retval").cloned(),
            })
        };
        self.roles = header.events.iter().map(role).collect();
    }

    fn enter(&mut self, sample: &Sample, is_wanted: bool, tables: &Tables, tally: &mut Tally) {
        let Some(role) = &self.roles[sample.event as usize] else {
            return;
        };
        let &Role { probe, is_return, is_user, is_paired, .. } = role;
        let result = integer(role.result.as_ref(), sample);
        tally.shown += u64::from(is_wanted);
        tally.is_sampled |= !is_paired;
        let task = tally.roster.meet(sample.thread, tables);
        let mut open = self.open.remove(&task).unwrap_or_default();
        if !is_return && open.len() >= if is_user { USER_NESTING } else { NESTING } {
            tally.unfinished += u64::from(is_wanted);
        } else if !is_return && is_paired {
            let path = self.path(task.within(tally.per), probe, &open);
            open.push(Call {
                details: tally.latest.take(),
                path,
                probe,
                time_ns: sample.time_ns,
                nested_ns: 0,
                counted_ns: 0,
                is_wanted,
            });
        } else if is_return
            && !self.close(&mut open, (task, probe), (sample, tables), result, is_wanted, tally)
            && is_wanted
        {
            let path = self.path(task.within(tally.per), probe, &[]);
            self.figures[path as usize].timing.count(sample.period.max(1), result);
        }
        if !open.is_empty() {
            self.open.insert(task, open);
        }
    }
}

impl ProbePairing {
    /// The path of a call made within `open`. A recursive call shares that of its first level.
    fn path(&mut self, group: Task, probe: u32, open: &[Call]) -> u32 {
        if let Some(outer) = open.iter().find(|call| call.probe == probe) {
            return outer.path;
        }
        let parent = open.last().filter(|_| !self.is_flat).map(|call| call.path);
        let path = self.paths.number_of(&Path { group, parent, probe });
        self.figures.resize_with(self.paths.values().len(), Figures::default);
        path
    }

    /// Ends the innermost open call of `probe`, if there is one. Those within it were abandoned,
    /// as by `longjmp`.
    fn close(
        &mut self,
        open: &mut Vec<Call>,
        (task, probe): (Task, u32),
        (sample, tables): (&Sample, &Tables),
        result: Option<i64>,
        is_wanted: bool,
        tally: &mut Tally,
    ) -> bool {
        let Some(depth) = open.iter().rposition(|call| call.probe == probe) else { return false };
        tally.unfinished += open.drain(depth + 1..).filter(|call| call.is_wanted).count() as u64;
        let call = open.remove(depth);
        let ns = sample.time_ns.saturating_sub(call.time_ns);
        if let Some(caller) = open.last_mut() {
            caller.nested_ns = caller.nested_ns.saturating_add(ns);
        }
        if is_wanted || call.is_wanted {
            if let Some((slowest, details)) = tally.slowest.as_mut().zip(call.details.as_ref()) {
                slowest.add(
                    details,
                    (task, probed_function(&self.probes[probe])),
                    (ns, result),
                    tables,
                );
            }
            let figures = &mut self.figures[call.path as usize];
            figures.timing.count(1, result);
            figures.timing.durations.add(ns);
            figures.own_ns = figures.own_ns.saturating_add(ns.saturating_sub(call.nested_ns));
            figures.total_ns = figures.total_ns.saturating_add(ns.saturating_sub(call.counted_ns));
        }
        if let Some(outer) = open.iter_mut().rfind(|outer| outer.probe == probe) {
            let counted_ns = if is_wanted || call.is_wanted { ns } else { call.counted_ns };
            outer.counted_ns = outer.counted_ns.saturating_add(counted_ns);
        }
        true
    }

    /// The paths under each path, or under none, in the order of the table. A path without calls
    /// is there only if it leads to some.
    fn children(&self) -> FxHashMap<Option<u32>, Vec<u32>> {
        let mut children = FxHashMap::<_, Vec<u32>>::default();
        for id in (0..self.figures.len() as u32).rev() {
            if self.figures[id as usize].timing.calls > 0 || children.contains_key(&Some(id)) {
                children.entry(self.paths[id].parent).or_default().push(id);
            }
        }
        let order =
            |&id: &u32| (self.paths[id].group, Reverse(self.figures[id as usize].total_ns), id);
        children.values_mut().for_each(|siblings| siblings.sort_by_key(order));
        children
    }
}

impl View for Latency {
    fn table(&self, summary: &Summary, _: Format) -> Result<(Table, Coverage), Unanswerable> {
        let ProbePairing { probes, paths, figures, .. } = &self.pairing;
        if probes.values().is_empty() {
            let cure = "record both, as in `pcollect -e uprobe:libc:malloc,uretprobe:libc:malloc`";
            return Err(Unanswerable(format!(
                "no function has an entry and a return probe: {cure}"
            )));
        }
        let (mut children, mut rows) = (self.pairing.children(), Vec::new());
        let roots = children.remove(&None).unwrap_or_default();
        outline::flatten(roots, Chains::Indented, |id, indent| {
            let Figures { timing, total_ns, own_ns } = &figures[id as usize];
            let probe = &probes[paths[id].probe];
            let names = vec![
                Cell::name(probed_function(probe)),
                Cell::name(probe),
                Cell::Count(indent.depth as u64),
                Cell::function(indent.guide, probed_function(probe)),
            ];
            rows.push(Row {
                group: paths[id].group,
                names,
                timing,
                totals_ns: [*total_ns, *own_ns],
            });
            children.remove(&Some(id)).unwrap_or_default()
        });
        let mut names = ["function", "probe", "depth"].map(Column::data).to_vec();
        names.push(Column::display("Function"));
        let totals = [Column::new("total_ns", "Total"), Column::new("self_ns", "Self").spare()];
        Ok(self.tally.table((names, totals), rows, summary, Column::new("function", "Function")))
    }
}
