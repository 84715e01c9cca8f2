//! Adds samples up in a call tree, with a partition for each measure, and writes the chosen ones.

use std::io::{self, BufWriter, Write};

use perfpipe_formats::folded::{CUT_MARKER, frame_name};
use perfpipe_formats::named::{Item, State, Tables, ThreadId, Waker};
use perfpipe_profile::{
    CallTree, Edit, Hit, Label, Marker, Measure, Memo, NodeId, StackKey, Summary, Visitor, slot,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::names;
use super::options::{Group, Options};
use super::rounding::Rounding;
use super::text::{Lines, TimedStack};

/// The weights of one measure: as sums, or in the order of time.
#[derive(Default)]
struct Weights {
    sums: FxHashMap<NodeId, u64>,
    timeline: Vec<TimedStack>,
}

/// A measure, a thread and a CPU.
type GroupKey = (usize, ThreadId, Option<u32>);

/// A [`Visitor`] that collects folded text.
pub struct Folder {
    options: Options,
    tree: CallTree,
    /// By measure.
    weights: Vec<Weights>,
    /// The node of the frames that lie outside a sample's stack.
    groups: Memo<FxHashMap<GroupKey, NodeId>>,
    groups_by_cpu: bool,
    stream: u32,
    has_wakers: bool,
    /// Ids mean nothing across hosts, so they are filed under a host that the user did not ask for.
    adds_host: bool,
}

impl Visitor for Folder {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        let (thread, cpu) = (hit.sample.thread, hit.sample.cpu.filter(|_| self.groups_by_cpu));
        let top = *self.groups.of(tables).entry((hit.measure, thread, cpu)).or_insert_with(|| {
            let groups = self.options.groups.iter();
            let names = groups.filter_map(|group| names::of_group(group, thread, cpu, tables));
            let top = self.tree.partition(hit.measure as u32);
            names.fold(top, |node, name| self.tree.child_named(node, &name))
        });
        // A sample without frames belongs to its thread's own frame.
        let node = if hit.stack.is_empty() { top } else { self.tree.add(top, hit.stack, tables) };
        let waker = hit
            .sample
            .waker
            .filter(|_| self.options.wakers && hit.sample.state() == State::Blocked);
        let node = waker.map_or(node, |waker| self.add_waker(node, &waker, tables));
        self.add(hit.measure, (self.stream, hit.sample.time_ns), node, hit.period);
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, _: bool, _: &Tables) -> io::Result<()> {
        if let Item::Start = item {
            self.stream = self.stream.saturating_add(1);
        }
        Ok(())
    }
}

impl Folder {
    /// A folder that has seen nothing.
    pub fn new(mut options: Options) -> Self {
        let has = |group| options.groups.contains(&group);
        let adds_host = (has(Group::Pid) || has(Group::Tid)) && !has(Group::Host);
        let groups_by_cpu = has(Group::Cpu);
        if adds_host {
            options.groups.insert(0, Group::Host);
        }
        let (tree, groups) = (CallTree::new(names::detail(&options)), Memo::default());
        Self {
            options,
            tree,
            weights: Vec::new(),
            groups,
            groups_by_cpu,
            stream: 0,
            has_wakers: false,
            adds_host,
        }
    }

    /// Whether some sleep has been continued with its waker.
    pub fn has_wakers(&self) -> bool {
        self.has_wakers
    }

    /// Writes the text. `summary` is that of the scan that fed this folder, and `shows_loss` adds
    /// the stack `[lost]` for losses without gaps. Returns the indices of the measures written.
    pub fn write(
        mut self,
        summary: &Summary,
        shows_loss: bool,
        output: impl Write,
    ) -> io::Result<Vec<usize>> {
        self.tree.drop_caches();
        let (chosen, is_cut) = (self.choose(summary), summary.ledger.cut.is_some());
        let mut tops = Vec::new();
        for &index in &chosen {
            let mut top = self.tree.partition(index as u32);
            if let ([host], true) = (summary.hosts.as_slice(), self.adds_host) {
                top = self.tree.child_named(top, names::of_host(host));
            }
            let lost_period = summary.measures[index].lost_period;
            let lost =
                (shows_loss && lost_period > 0).then_some((Marker::Lost.name(), lost_period));
            let cut = (is_cut && tops.is_empty()).then_some((CUT_MARKER, 0));
            for (name, period) in lost.into_iter().chain(cut) {
                let node = self.tree.child_named(top, name);
                self.add(index, (u32::MAX, u64::MAX), node, period);
            }
            tops.push(top);
        }
        self.merge_equal_texts(&mut tops);
        let mut output = BufWriter::with_capacity(256 << 10, output);
        let texts: Vec<_> = self.tree.labels().map(|it| names::text(it, &self.options)).collect();
        let children = (!self.options.time_order).then(|| self.tree.children());
        for (&index, top) in chosen.iter().zip(tops) {
            let measure = &summary.measures[index];
            let prefix = if chosen.len() > 1 { prefix(measure) } else { String::new() };
            let rounding =
                Rounding::new((!self.options.weighs_by_period).then(|| measure.mean_period()));
            let lines = Lines { tree: &self.tree, texts: &texts, top, prefix: &prefix };
            let Weights { sums, timeline } = std::mem::take(slot(&mut self.weights, index as u32));
            match &children {
                Some(children) => lines.write_sorted(children, &sums, rounding, &mut output)?,
                None => lines.write_in_time(timeline, rounding, &mut output)?,
            }
        }
        if is_cut && chosen.is_empty() {
            writeln!(output, "{CUT_MARKER} 0")?;
        }
        output.flush().map(|()| chosen)
    }

    fn add_waker(&mut self, wait: NodeId, waker: &Waker, tables: &Tables) -> NodeId {
        self.has_wakers = true;
        let top = self.tree.child_named(wait, "[woken by]");
        let top = self.tree.child_named(top, &waker.kind().describe(tables.string(waker.name)));
        if waker.thread == 0 { top } else { self.tree.add(top, StackKey::of_waker(waker), tables) }
    }

    fn add(&mut self, measure: usize, order: (u32, u64), node: NodeId, period: u64) {
        let weights = slot(&mut self.weights, measure as u32);
        if self.options.time_order {
            weights.timeline.push(TimedStack { order, node, period });
        } else {
            add(weights.sums.entry(node).or_default(), period);
        }
    }

    /// Labels can differ in what their text leaves out, such as a source file's folder. Their
    /// stacks must still share a line.
    fn merge_equal_texts(&mut self, tops: &mut [NodeId]) {
        let is_frame = |label: &Label<'_>| !matches!(label, Label::Root | Label::Partition(_));
        let text = |label| is_frame(&label).then(|| names::text(label, &self.options));
        let texts: Vec<_> = self.tree.labels().map(text).collect();
        let mut seen = FxHashSet::default();
        if texts.iter().flatten().all(|text| seen.insert(text)) {
            return;
        }
        let mut merged = CallTree::default();
        let moves = merged.graft(&self.tree, CallTree::ROOT, |node| {
            texts[self.tree.label_id(node) as usize].as_deref().map_or(Edit::Keep, Edit::Rename)
        });
        self.tree = merged;
        tops.iter_mut().for_each(|top| *top = moves[*top as usize]);
        for Weights { sums, timeline } in &mut self.weights {
            timeline.iter_mut().for_each(|stack| stack.node = moves[stack.node as usize]);
            for (node, period) in std::mem::take(sums) {
                add(sums.entry(moves[node as usize]).or_default(), period);
            }
        }
    }

    fn choose(&self, summary: &Summary) -> Vec<usize> {
        let mut all: Vec<_> = (0..summary.measures.len()).collect();
        all.retain(|&index| summary.measures[index].is_shown());
        all.sort_by_cached_key(|&index| prefix(&summary.measures[index]));
        if self.options.every_measure { all } else { summary.main_measure().into_iter().collect() }
    }
}

fn prefix(measure: &Measure) -> String {
    format!("{};", frame_name(&measure.name()))
}

fn add(sum: &mut u64, period: u64) {
    *sum = sum.saturating_add(period);
}
