//! A whole profile in memory, in numbers that outlast the streams, for formats that are written in
//! one piece.

use std::io;

use perfpipe_formats::Label;
use perfpipe_formats::named::{FrameId, Item, ModuleKind, StackId, State, Tables, ThreadId};
use perfpipe_profile::{
    DisplayFrame, Hit, Marker, NodeId, Numbering, Strings, Summary, Tree, Trie, Visitor, slot,
};
use rustc_hash::FxHashMap;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Module {
    pub(crate) name: String,
    pub(crate) path: String,
    pub(crate) build_id: String,
    pub(crate) kind: ModuleKind,
}

/// A function and a place in its source, as numbers of strings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) function: u32,
    pub(crate) file: u32,
    pub(crate) line: u32,
}

/// One address, or a marker.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    pub(crate) module: Option<u32>,
    pub(crate) address: u64,
    /// Outermost first.
    pub(crate) places: Box<[Place]>,
}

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
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    /// Nanoseconds since 1970, or since the recording began if its date is unknown.
    pub(crate) time_ns: u64,
    pub(crate) stack: NodeId,
    pub(crate) is_wait: bool,
    /// Its samples; a gap has none.
    pub(crate) count: u64,
    pub(crate) period: u64,
    /// The same as time, if its event measures any.
    pub(crate) duration_ns: u64,
}

/// A thread's number, and a measure's.
pub(crate) type Lane = (u32, usize);

/// What the numbers of the current stream have become; 0 or `None` until they are first met.
#[derive(Default)]
struct Memos {
    threads: Vec<Option<u32>>,
    frames: Vec<Option<u32>>,
    /// Whole stacks, and truncated ones.
    stacks: [Vec<NodeId>; 2],
}

#[derive(Default)]
pub(crate) struct Profile {
    pub(crate) strings: Strings,
    pub(crate) modules: Numbering<Module>,
    pub(crate) frames: Numbering<Frame>,
    pub(crate) origins: Numbering<Origin>,
    pub(crate) threads: Numbering<Thread>,
    /// Sequences of frames.
    pub(crate) stacks: Trie,
    /// When the first recording began and the last one ended, on the clock of the entries.
    pub(crate) span_ns: Option<(u64, u64)>,
    /// The command line of the first recording.
    pub(crate) title: String,
    lanes: FxHashMap<Lane, Vec<Entry>>,
    /// Where each stack is in its lane; `None` for a timeline, which merges nothing.
    merged: Option<FxHashMap<(Lane, NodeId), usize>>,
    memos: Memos,
}

impl Visitor for Profile {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        let stack = self.stack(hit.stack.root, hit.stack.stack, tables);
        let leaf = hit.stack.leaf.or(hit.stack.is_empty().then_some(Marker::NoStack));
        let stack = leaf.map_or(stack, |leaf| self.marked(stack, leaf));
        let lane = (self.thread(hit.sample.thread, tables), hit.measure);
        let time_ns = wall_time(hit.sample.time_ns, tables);
        let is_wait = hit.sample.state() != State::Cpu;
        let Hit { period, duration_ns, .. } = hit;
        self.add(
            lane,
            Entry { time_ns, stack, is_wait, count: hit.samples(), period, duration_ns },
        );
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        match item {
            Item::Forget => self.memos = Memos::default(),
            Item::End(end) if wanted => {
                let header = tables.header();
                let span = (header.wall_start_ns, wall_time(end.time_ns, tables));
                let (start, end) = self.span_ns.unwrap_or(span);
                self.span_ns = Some((start.min(span.0), end.max(span.1)));
                if self.title.is_empty() {
                    self.title = header.command_line.join(" ");
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Profile {
    pub(crate) fn new(has_timeline: bool) -> Self {
        Self { merged: (!has_timeline).then(FxHashMap::default), ..Self::default() }
    }

    /// Adds the stack `[lost]`, in a thread of its own at the end of time.
    pub(crate) fn add_losses(&mut self, summary: &Summary) {
        for (index, measure) in
            summary.measures.iter().enumerate().filter(|(_, m)| m.lost_period > 0)
        {
            let origin = self.origins.number(Origin::default());
            let name = self.strings.number(Marker::Lost.name());
            let thread = Thread { origin, name, process_name: name, ..Thread::default() };
            let (lane, stack) =
                ((self.threads.number(thread), index), self.marked(Tree::ROOT, Marker::Lost));
            let (time_ns, period) = (self.span_ns.unwrap_or_default().1, measure.lost_period);
            let (count, duration_ns) = (measure.lost, measure.lost_ns());
            self.add(lane, Entry { time_ns, stack, is_wait: false, count, period, duration_ns });
        }
    }

    /// Each lane with its entries: the main measure first, and there the heaviest thread.
    pub(crate) fn lanes(&self, summary: &Summary) -> Vec<(Lane, &[Entry])> {
        let main = summary.main_measure();
        let mut lanes: Vec<_> = self.lanes.iter().map(|(lane, all)| (*lane, &all[..])).collect();
        lanes.sort_by_cached_key(|&((thread, measure), entries)| {
            (Some(measure) != main, measure, std::cmp::Reverse(total(entries)), thread)
        });
        lanes
    }

    /// What tells a lane from those of other recordings and measures, such as ` (host, cycles)`.
    pub(crate) fn qualifier(&self, (thread, measure): Lane, summary: &Summary) -> String {
        let origin = self.origins.get(self.threads.get(thread).origin);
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

    fn add(&mut self, lane: Lane, entry: Entry) {
        let entries = self.lanes.entry(lane).or_default();
        let place =
            |all: &mut FxHashMap<_, _>| *all.entry((lane, entry.stack)).or_insert(entries.len());
        match self.merged.as_mut().map(place).and_then(|index| entries.get_mut(index)) {
            Some(sum) => {
                sum.count = sum.count.saturating_add(entry.count);
                sum.period = sum.period.saturating_add(entry.period);
                sum.duration_ns = sum.duration_ns.saturating_add(entry.duration_ns);
            }
            None => entries.push(entry),
        }
    }

    fn thread(&mut self, id: ThreadId, tables: &Tables) -> u32 {
        *slot(&mut self.memos.threads, id).get_or_insert_with(|| {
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

    fn stack(&mut self, root: Option<Marker>, mut stack: StackId, tables: &Tables) -> NodeId {
        let (memo, mut unplaced) = (usize::from(root.is_some()), Vec::new());
        while stack != 0 && *slot(&mut self.memos.stacks[memo], stack) == Tree::ROOT {
            unplaced.push(stack);
            stack = tables.parent(stack);
        }
        let mut node = match root {
            Some(marker) if stack == 0 => self.marked(Tree::ROOT, marker),
            _ => *slot(&mut self.memos.stacks[memo], stack),
        };
        for stack in unplaced.into_iter().rev() {
            let frame = self.frame(tables.leaf(stack), tables);
            node = self.stacks.child(node, frame);
            self.memos.stacks[memo][stack as usize] = node;
        }
        node
    }

    fn marked(&mut self, stack: NodeId, marker: Marker) -> NodeId {
        let places = [Place { function: self.strings.number(marker.name()), file: 0, line: 0 }];
        let frame = self.frames.number(Frame { module: None, address: 0, places: places.into() });
        self.stacks.child(stack, frame)
    }

    fn frame(&mut self, id: FrameId, tables: &Tables) -> u32 {
        *slot(&mut self.memos.frames, id).get_or_insert_with(|| {
            let frame = tables.frame(id);
            let module = tables.module(frame.module);
            let module = (frame.module != 0).then(|| Module {
                name: tables.string(module.name).to_owned(),
                path: String::from_utf8_lossy(&module.path).into_owned(),
                build_id: perfpipe_formats::text::hex(&module.build_id),
                kind: module.kind(),
            });
            let places = DisplayFrame::at(id, tables).map(|at| Place {
                function: self.strings.number(at.function),
                file: self.strings.number(at.file),
                line: at.line,
            });
            let module = module.map(|module| self.modules.number(module));
            self.frames.number(Frame { module, address: frame.address, places: places.collect() })
        })
    }
}

/// The sum of the periods.
pub(crate) fn total(entries: &[Entry]) -> u64 {
    entries.iter().fold(0, |sum, entry| sum.saturating_add(entry.period))
}

/// A wait is recorded when it ends, so a lane is not quite in the order of time.
pub(crate) fn by_time(entries: &[Entry]) -> Vec<&Entry> {
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_key(|entry| entry.time_ns);
    entries
}

fn wall_time(time_ns: u64, tables: &Tables) -> u64 {
    let header = tables.header();
    header.wall_start_ns.saturating_add(time_ns.saturating_sub(header.start_ns))
}
