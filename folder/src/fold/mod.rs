//! Turns samples into folded text. Samples are added up by the numbers of their stacks, and names
//! are looked at only when those numbers are about to lose their meaning.

mod naming;
mod rounding;
mod text;

use std::io::{self, BufWriter, Write};

use perfpipe_formats::folded::{CUT_MARKER, frame_name};
use perfpipe_formats::named::{Item, Tables, ThreadId};
use perfpipe_profile::{Hit, Marker, Measure, NodeId, StackKey, Summary, Tree, Visitor, slot};
use rustc_hash::FxHashMap;

use self::naming::Namer;
use self::rounding::Rounding;
use self::text::Lines;

/// What an outermost frame tells apart.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Group {
    /// The thread's name.
    Thread,
    /// The process's name.
    Process,
    /// The process, as `name-pid`. With several hosts, the host comes first.
    Pid,
    /// The thread, as `name-pid/tid`. With several hosts, the host comes first.
    Tid,
    /// The CPU.
    Cpu,
    /// The host.
    Host,
    /// The recording's label with this key.
    Label(String),
}

/// How to fold.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The outermost frames.
    pub groups: Vec<Group>,
    /// Weights are sums of periods, and not numbers of mean samples.
    pub weighs_by_period: bool,
    /// Frames show their file and line.
    pub lines: bool,
    /// Kernel, inlined and JIT frames end in `_[k]`, `_[i]` and `_[j]`.
    pub annotate: bool,
    /// Lines follow time, and only neighbours are merged.
    pub time_order: bool,
    /// Every measure is written, each under a frame with its name if there are several. Otherwise
    /// only the main one is.
    pub every_measure: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            groups: vec![Group::Thread],
            weighs_by_period: false,
            lines: false,
            annotate: false,
            time_order: false,
            every_measure: false,
        }
    }
}

/// All that decides a sample's line, in the numbers of the current stream.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    thread: ThreadId,
    cpu: Option<u32>,
    stack: StackKey,
}

/// A sample that keeps its place in time. Recordings follow each other.
struct Moment<S> {
    order: (u32, u64),
    stack: S,
    period: u64,
}

/// The stacks of one measure.
#[derive(Default)]
struct Folding {
    unnamed_sums: FxHashMap<Key, u64>,
    unnamed_moments: Vec<Moment<Key>>,
    tree: Tree,
    sums: FxHashMap<NodeId, u64>,
    moments: Vec<Moment<NodeId>>,
}

/// A [`Visitor`] that collects folded text.
pub struct Folder {
    options: Options,
    foldings: Vec<Folding>,
    stream: u32,
    /// Ids mean nothing across hosts, so they are filed under a host that the user did not ask for.
    adds_host: bool,
}

impl Visitor for Folder {
    fn sample(&mut self, hit: Hit<'_>, _: &Tables) -> io::Result<()> {
        let cpu = hit.sample.cpu.filter(|_| self.options.groups.contains(&Group::Cpu));
        let key = Key { thread: hit.sample.thread, cpu, stack: hit.stack };
        let order = (self.stream, hit.sample.time_ns);
        let folding = slot(&mut self.foldings, hit.measure as u32);
        if self.options.time_order {
            folding.unnamed_moments.push(Moment { order, stack: key, period: hit.period });
        } else {
            add(folding.unnamed_sums.entry(key).or_default(), hit.period);
        }
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, _: bool, tables: &Tables) -> io::Result<()> {
        match item {
            Item::Start => self.stream = self.stream.saturating_add(1),
            Item::Forget => self.foldings.iter_mut().for_each(|f| f.name(&self.options, tables)),
            _ => {}
        }
        Ok(())
    }
}

impl Folder {
    /// A folder that has seen nothing.
    pub fn new(mut options: Options) -> Self {
        let has = |group| options.groups.contains(&group);
        let adds_host = (has(Group::Pid) || has(Group::Tid)) && !has(Group::Host);
        if adds_host {
            options.groups.insert(0, Group::Host);
        }
        Self { options, foldings: Vec::new(), stream: 0, adds_host }
    }

    /// Writes the text. `summary` is that of the scan that fed this folder, and `shows_loss` adds
    /// the stack `[lost]` for losses without gaps. Returns the indices of the measures written.
    pub fn write(
        mut self,
        summary: &Summary,
        shows_loss: bool,
        output: impl Write,
    ) -> io::Result<Vec<usize>> {
        let mut output = BufWriter::with_capacity(256 << 10, output);
        let written = self.choose(summary);
        let mut is_cut = summary.ledger.cut.is_some();
        for &index in &written {
            let measure = &summary.measures[index];
            let mut folding = std::mem::take(slot(&mut self.foldings, index as u32));
            let top = match summary.hosts.as_slice() {
                [host] if self.adds_host => naming::host_node(&mut folding.tree, host),
                _ => Tree::ROOT,
            };
            if shows_loss && measure.lost_period > 0 {
                folding.append(top, Marker::Lost.name(), measure.lost_period);
            }
            if std::mem::take(&mut is_cut) {
                folding.append(top, CUT_MARKER, 0);
            }
            let prefix = if written.len() > 1 { prefix(measure) } else { String::new() };
            let rounding =
                Rounding::new((!self.options.weighs_by_period).then(|| measure.mean_period()));
            let lines = Lines { tree: &folding.tree, top, prefix: &prefix };
            if self.options.time_order {
                lines.write_in_time(folding.moments, rounding, &mut output)?;
            } else {
                lines.write_sorted(&folding.sums, rounding, &mut output)?;
            }
        }
        if is_cut {
            writeln!(output, "{CUT_MARKER} 0")?;
        }
        output.flush().map(|()| written)
    }

    fn choose(&self, summary: &Summary) -> Vec<usize> {
        let mut all: Vec<_> = (0..summary.measures.len()).collect();
        all.retain(|&index| summary.measures[index].is_shown());
        all.sort_by_cached_key(|&index| prefix(&summary.measures[index]));
        if self.options.every_measure { all } else { summary.main_measure().into_iter().collect() }
    }
}

impl Folding {
    fn name(&mut self, options: &Options, tables: &Tables) {
        let sums = std::mem::take(&mut self.unnamed_sums);
        let moments = std::mem::take(&mut self.unnamed_moments);
        let mut namer = Namer::new(&mut self.tree, options, tables);
        for (node, period) in namer.place(sums) {
            add(self.sums.entry(node).or_default(), period);
        }
        let placed = namer.place(moments.into_iter().map(|at| (at.stack, (at.order, at.period))));
        self.moments.extend(placed.map(|(stack, (order, period))| Moment { order, stack, period }));
    }

    /// Adds a stack of one frame that has no place in time.
    fn append(&mut self, top: NodeId, name: &str, period: u64) {
        let node = self.tree.child_named(top, name);
        add(self.sums.entry(node).or_default(), period);
        self.moments.push(Moment { order: (u32::MAX, u64::MAX), stack: node, period });
    }
}

fn prefix(measure: &Measure) -> String {
    format!("{};", frame_name(&measure.name()))
}

fn add(sum: &mut u64, period: u64) {
    *sum = sum.saturating_add(period);
}
