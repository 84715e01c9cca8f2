//! Adds samples to a call tree, and gives each node the values of the keys that the user chose.
//!
//! The keys that do not depend on frames, such as `comm`, divide the tree into partitions. A
//! function that calls itself directly is one node.

use perfpipe_formats::named::{Item, ModuleKind, State, Tables};
use perfpipe_profile::{
    CallTree, Detail, Edit, FrameKind, Hit, Label, LabelId, Marker, NodeId, Numbering, OwnFrames,
    Shape, StackKey,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Graph, RowLabelId};
use super::weight::Weight;
use crate::views::keys::{Key, Keys, Part};

/// A frame as a table shows it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::views) struct RowLabel {
    /// One value for each key.
    pub(in crate::views) parts: Vec<Part>,
    pub(in crate::views) code: Code,
    pub(in crate::views) is_unnamed: bool,
    partition: u32,
}

/// Whose code a frame is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::views) enum Code {
    User,
    Kernel,
    Guest,
    /// A marker, such as `[truncated]`.
    None,
}

#[derive(Clone)]
pub(in crate::views) struct Calls {
    keys: Keys,
    tree: CallTree,
    /// Each partition's values of the keys that do not depend on frames. The first is the root.
    partitions: Numbering<Vec<Part>>,
    labels: Numbering<RowLabel>,
    /// By partition and label of the tree.
    known_labels: FxHashMap<(u32, LabelId), RowLabelId>,
    /// By node.
    node_labels: Vec<RowLabelId>,
    weights: FxHashMap<(usize, NodeId), Weight>,
    /// Present if a wait belongs to the program's own function that waited.
    own_frames: Option<OwnFrames>,
    /// Then, the part of `weights` that is waits, by their state.
    waits: FxHashMap<(State, usize, NodeId), Weight>,
    scratch: Vec<Part>,
}

impl Calls {
    pub(in crate::views) fn new(keys: &[Key], shows_inlined: bool) -> Self {
        let has = |key| keys.contains(&key);
        let detail = Detail {
            function: has(Key::Function),
            module: has(Key::Module),
            file: has(Key::File) || has(Key::Line),
            line: has(Key::Line),
            ..Detail::FUNCTION
        };
        let shape = Shape {
            detail,
            hides_inlined: !shows_inlined,
            collapses_recursion: true,
            innermost_only: !keys.iter().any(Key::is_of_code),
        };
        let (partitions, labels, known_labels, weights, scratch, own_frames, waits) =
            Default::default();
        let (keys, tree, node_labels) = (Keys::new(keys, false), CallTree::new(shape), vec![0]);
        Self {
            keys,
            tree,
            partitions,
            labels,
            known_labels,
            node_labels,
            weights,
            own_frames,
            waits,
            scratch,
        }
    }

    /// A tree whose labels have a module and a function, in that order.
    pub(in crate::views) fn of_functions(shows_inlined: bool) -> Self {
        Self::new(&[Key::Module, Key::Function], shows_inlined)
    }

    /// Charges each wait to the function that waited, if the keys tell functions apart.
    pub(in crate::views) fn charging_waits(self) -> Self {
        Self {
            own_frames: self.keys.keys().contains(&Key::Function).then(OwnFrames::default),
            ..self
        }
    }

    /// Each measure that has weight, alone and with each state in which its waits were charged.
    pub(in crate::views) fn series(&self) -> FxHashSet<(usize, Option<State>)> {
        let mut series = FxHashSet::default();
        let all = self.weights.keys().map(|&(measure, _)| (measure, None));
        let waits = self.waits.keys().map(|&(state, measure, _)| (measure, Some(state)));
        // Collecting would reserve room for every stack.
        all.chain(waits).for_each(|key| _ = series.insert(key));
        series
    }

    pub(in crate::views) fn node_count(&self) -> usize {
        self.tree.node_count()
    }

    /// Drops the stacks and their weights. Labels keep their numbers.
    pub(in crate::views) fn clear(&mut self) {
        self.tree.clear();
        (self.known_labels, self.weights, self.waits) = Default::default();
        self.node_labels.truncate(1);
    }

    /// Like [`Calls::graph`], with only the waits in `state`.
    pub(in crate::views) fn graph_of_waits(&self, measure: usize, state: State) -> Graph {
        let waits = self.waits.iter().filter(|(key, _)| (key.0, key.1) == (state, measure));
        self.graph_with(waits.map(|(key, weight)| (key.2, *weight)))
    }

    pub(in crate::views) fn keys(&self) -> &Keys {
        &self.keys
    }

    pub(in crate::views) fn labels(&self) -> &[RowLabel] {
        self.labels.values()
    }

    /// The module and the function of a label, in a tree made by [`Calls::of_functions`].
    pub(in crate::views) fn names(&self, label: RowLabelId) -> (&str, &str) {
        let RowLabel { parts, code, .. } = &self.labels[label];
        (if *code == Code::None { "" } else { self.keys.text(parts[0]) }, self.keys.text(parts[1]))
    }

    /// The tree with the weights of one measure, and with its partitions joined. Nodes whose label
    /// is not `counted` have no weight of their own.
    pub(in crate::views) fn graph(
        &self,
        measure: usize,
        counted: impl Fn(&RowLabel) -> bool,
    ) -> Graph {
        let is_counted = |node| counted(self.label_of(node));
        let weights =
            self.weights.iter().filter(|((of, node), _)| *of == measure && is_counted(*node));
        self.graph_with(weights.map(|((_, node), weight)| (*node, *weight)))
    }

    fn graph_with(&self, weights: impl Iterator<Item = (NodeId, Weight)>) -> Graph {
        let parent = |node| match self.tree.parent(node) {
            top if self.is_partition(top) => CallTree::ROOT,
            parent => parent,
        };
        let nodes = (0..).zip(&self.node_labels).map(|(node, &label)| (parent(node), label));
        Graph::new(nodes, weights)
    }

    /// The weight of each innermost frame, with its measure.
    pub(in crate::views) fn leaves(&self) -> impl Iterator<Item = (usize, RowLabelId, Weight)> {
        let label = |node| self.node_labels[node as usize];
        self.weights.iter().map(move |(&(measure, node), &weight)| (measure, label(node), weight))
    }

    pub(in crate::views) fn add(&mut self, hit: Hit<'_>, weight: Weight, tables: &Tables) {
        self.keys.read_sample(hit.sample, tables, &mut self.scratch);
        let top = match self.partitions.number_of(self.scratch.as_slice()) {
            0 => CallTree::ROOT,
            partition => self.tree.partition(partition),
        };
        let state = hit.sample.state();
        let own_frames = self.own_frames.as_mut().filter(|_| state != State::Cpu);
        let is_charged = own_frames.is_some();
        let node = match own_frames.and_then(|own| own.find(hit.stack.stack, tables)) {
            Some((stack, own)) => {
                let node = self.tree.add(top, StackKey { stack, leaf: None, ..hit.stack }, tables);
                // The runtime's functions may have been inlined into the program's.
                let mut calls =
                    self.tree.ancestry(node).take(tables.frame(tables.leaf(stack)).locations.len());
                calls.find(|&it| self.tree.name(it) == own.function).unwrap_or(node)
            }
            None => self.tree.add(top, hit.stack, tables),
        };
        if is_charged {
            *self.waits.entry((state, hit.measure, node)).or_default() += weight;
        }
        self.label_new_nodes();
        *self.weights.entry((hit.measure, node)).or_default() += weight;
    }

    /// Keeps up with the stream.
    pub(in crate::views) fn follow(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) {
        self.keys.follow(item, wanted, tables);
    }

    /// In a tree made by [`Calls::of_functions`], multiplies every weight by `factor`, and drops
    /// the stacks that fall under `least` samples together with the names that only they have.
    pub(in crate::views) fn fade(&mut self, factor: f64, least: u64) {
        self.weights.retain(|_, weight| weight.fade(factor, least));
        let mut is_kept = vec![false; self.tree.node_count()];
        self.weights.keys().for_each(|&(_, leaf)| is_kept[leaf as usize] = true);
        let is_kept = self.tree.totals(is_kept, |any, is_kept| *any |= is_kept);
        let moves = self
            .tree
            .rebuild(|node, _| if is_kept[node as usize] { Edit::Keep } else { Edit::Skip });
        let weights = self.weights.drain();
        self.weights = weights.map(|((of, node), w)| ((of, moves[node as usize]), w)).collect();
        self.keys.forget_texts();
        (self.labels, self.known_labels) = Default::default();
        self.node_labels.truncate(1);
        self.label_new_nodes();
    }

    fn label_of(&self, node: NodeId) -> &RowLabel {
        &self.labels[self.node_labels[node as usize]]
    }

    fn is_partition(&self, node: NodeId) -> bool {
        self.tree.parent(node) == CallTree::ROOT
            && matches!(self.tree.label_of(node), Label::Partition(_))
    }

    fn label_new_nodes(&mut self) {
        for node in self.node_labels.len() as NodeId..self.tree.node_count() as NodeId {
            let partition = match self.tree.parent(node) {
                CallTree::ROOT => match self.tree.label_of(node) {
                    Label::Partition(partition) => partition,
                    Label::Root | Label::Name(_) | Label::Marker(_) | Label::Code(_) => 0,
                },
                parent => self.label_of(parent).partition,
            };
            let label = self.known_labels.entry((partition, self.tree.label_id(node)));
            self.node_labels.push(*label.or_insert_with(|| {
                let frame = self.tree.label_of(node).frame();
                let mut parts = self.partitions[partition].clone();
                self.keys.read_frame(frame, &mut parts);
                let code = match frame.kind {
                    FrameKind::Code(ModuleKind::Kernel) => Code::Kernel,
                    FrameKind::Code(ModuleKind::User | ModuleKind::Jit | ModuleKind::Script) => {
                        Code::User
                    }
                    FrameKind::Marker(Marker::Guest) => Code::Guest,
                    FrameKind::Marker(_) => Code::None,
                };
                self.labels.number(RowLabel { parts, code, is_unnamed: frame.unnamed, partition })
            }));
        }
    }
}
