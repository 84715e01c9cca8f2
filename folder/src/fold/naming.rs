//! Finds the node of the tree for each numbered stack, looking at each frame's names only once.

use std::ops::Range;

use perfpipe_formats::folded::frame_name;
use perfpipe_formats::named::{FrameId, ModuleKind, StackId, Tables};
use perfpipe_profile::{DisplayFrame, Marker, NameId, NodeId, Tree};
use rustc_hash::FxHashMap;

use super::{Group, Key, Options};

pub(super) struct Namer<'a> {
    tree: &'a mut Tree,
    options: &'a Options,
    tables: &'a Tables,
    /// Where each frame's names are in `names`; empty until it is first met.
    frames: Vec<Range<u32>>,
    names: Vec<NameId>,
    /// For each stack, the last node that it was placed under and its own node there.
    stacks: Vec<Option<(NodeId, NodeId)>>,
    unplaced: Vec<StackId>,
}

impl<'a> Namer<'a> {
    pub(super) fn new(tree: &'a mut Tree, options: &'a Options, tables: &'a Tables) -> Self {
        let (frames, names, stacks, unplaced) = Default::default();
        Self { tree, options, tables, frames, names, stacks, unplaced }
    }

    /// Replaces each key with its node. Values that share a key keep their order.
    pub(super) fn place<V>(
        &mut self,
        entries: impl IntoIterator<Item = (Key, V)>,
    ) -> impl Iterator<Item = (NodeId, V)> {
        let mut bases = FxHashMap::default();
        let based = entries.into_iter().map(|(key, value)| {
            let base = bases.entry((key.thread, key.cpu, key.stack.root));
            (*base.or_insert_with(|| self.base(key)), key.stack, value)
        });
        let mut based: Vec<_> = based.collect();
        if !based.is_empty() {
            self.frames.resize(self.tables.frame_count(), 0..0);
            self.stacks.resize(self.tables.stack_count(), None);
        }
        // One base at a time, so that `stacks` stays valid; low numbers first, to read it in order.
        based.sort_by_key(|(base, key, _)| (*base, key.stack));
        based.into_iter().map(|(base, key, value)| {
            let node = self.stack(base, key.stack);
            let is_bare = node == Tree::ROOT;
            let leaf = key.leaf.or(is_bare.then_some(Marker::NoStack));
            (leaf.map_or(node, |leaf| self.tree.child_named(node, leaf.name())), value)
        })
    }

    /// The node of the frames that lie outside the outermost function.
    fn base(&mut self, key: Key) -> NodeId {
        let mut node = Tree::ROOT;
        for group in &self.options.groups {
            if let Some(name) = self.group_name(group, key) {
                node = self.tree.child_named(node, &frame_name(&name));
            }
        }
        key.stack.root.map_or(node, |marker| self.tree.child_named(node, marker.name()))
    }

    fn group_name(&self, group: &Group, key: Key) -> Option<String> {
        let (header, thread) = (self.tables.header(), self.tables.thread(key.thread));
        let name = |id| Some(self.tables.string(id)).filter(|name| !name.is_empty());
        let own = name(thread.name).unwrap_or("[unnamed]");
        let process = name(thread.process_name).unwrap_or(own);
        Some(match group {
            // Profiles converted from other formats may have no threads at all.
            Group::Thread | Group::Process | Group::Pid | Group::Tid if key.thread == 0 => {
                return None;
            }
            Group::Thread => own.to_owned(),
            Group::Process => process.to_owned(),
            Group::Pid => format!("{process}-{}", thread.pid),
            Group::Tid => format!("{own}-{}/{}", thread.pid, thread.tid),
            Group::Cpu => key.cpu.map_or("[no cpu]".to_owned(), |cpu| format!("cpu{cpu}")),
            Group::Host => host_name(&header.host).to_owned(),
            Group::Label(key) => match header.label(key) {
                Some(value) => format!("{key}={value}"),
                None => format!("[no {key}]"),
            },
        })
    }

    fn stack(&mut self, base: NodeId, mut stack: StackId) -> NodeId {
        let mut node = loop {
            match self.stacks[stack as usize] {
                _ if stack == 0 => break base,
                Some((under, node)) if under == base => break node,
                _ => self.unplaced.push(stack),
            }
            stack = self.tables.parent(stack);
        };
        while let Some(stack) = self.unplaced.pop() {
            for index in self.frame(self.tables.leaf(stack)) {
                node = self.tree.child(node, self.names[index as usize]);
            }
            self.stacks[stack as usize] = Some((base, node));
        }
        node
    }

    fn frame(&mut self, id: FrameId) -> Range<u32> {
        if self.frames[id as usize].is_empty() {
            let start = self.names.len() as u32;
            for frame in DisplayFrame::at(id, self.tables) {
                self.names.push(self.tree.intern(&frame_name(&describe(frame, self.options))));
            }
            self.frames[id as usize] = start..self.names.len() as u32;
        }
        self.frames[id as usize].clone()
    }
}

pub(super) fn host_node(tree: &mut Tree, host: &str) -> NodeId {
    tree.child_named(Tree::ROOT, &frame_name(host_name(host)))
}

fn host_name(host: &str) -> &str {
    if host.is_empty() { "[no host]" } else { host }
}

fn describe(frame: DisplayFrame<'_>, options: &Options) -> String {
    let mut name = frame.function.to_owned();
    if options.lines && frame.line > 0 {
        let file = frame.file.rsplit('/').next().unwrap_or_default();
        name += &format!(" ({file}:{})", frame.line);
    }
    name + match frame.kind {
        _ if !options.annotate => "",
        Some(ModuleKind::Kernel) => "_[k]",
        _ if frame.inlined => "_[i]",
        Some(ModuleKind::Jit) => "_[j]",
        _ => "",
    }
}
