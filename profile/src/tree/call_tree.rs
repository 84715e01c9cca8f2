//! Turns the numbered stacks of streams, and the names of folded text, into nodes of one tree.
//!
//! [`CallTree::add`] is the only path from a sample's stack to what a reader adds up: `labels_of`
//! decides the labels of one frame, and `descend` decides what each label does to the path so far.
//! Each runs once for a distinct frame or stack, and not for each sample.

use std::ops::Range;

use perfpipe_formats::named::{FrameId, StackId, Tables};
use rustc_hash::FxHashMap;

use super::labels::{Binary, Label, LabelId, Labels};
use super::nodes::{Children, NodeId, Nodes, ROOT};
use super::shape::{Detail, Shape};
use crate::frames::{DisplayFrame, Marker, StackKey};
use crate::memo::Memo;
use crate::numbering::slot;

/// Every stack that was added, each shared prefix once.
#[derive(Clone, Debug)]
pub struct CallTree {
    shape: Shape,
    labels: Labels,
    nodes: Nodes,
    resolved: Memo<Resolved>,
}

/// What the frames and stacks of the current stream have become.
#[derive(Debug, Default)]
struct Resolved {
    /// By frame, where its labels are in `labels`; empty until it is first met.
    frames: Vec<Range<u32>>,
    labels: Vec<LabelId>,
    /// By stack, the node that it was last added under and its own node there; the root for none.
    stacks: Vec<(NodeId, NodeId)>,
    /// The nodes of samples' stacks that occur under several nodes, by that node and the stack.
    shared: FxHashMap<(NodeId, StackId), NodeId>,
    unresolved: Vec<StackId>,
}

/// What [`CallTree::graft`] does with a node.
#[derive(Clone, Copy, Debug)]
pub enum Edit<'a> {
    /// It keeps its label.
    Keep,
    /// It is left out, and its callees become its caller's.
    Skip,
    /// It gets this name, which must be the same for all renamed nodes with its label.
    Rename(&'a str),
}

impl Default for CallTree {
    /// A tree of names.
    fn default() -> Self {
        Self::new(Detail::NAME)
    }
}

impl CallTree {
    /// The empty stack.
    pub const ROOT: NodeId = ROOT;

    /// A tree that has only its root.
    pub fn new(shape: impl Into<Shape>) -> Self {
        let (labels, nodes, resolved) = Default::default();
        Self { shape: shape.into(), labels, nodes, resolved }
    }

    /// The node of a sample's stack, with its markers, under `top`.
    pub fn add(&mut self, top: NodeId, key: StackKey, tables: &Tables) -> NodeId {
        let leaf = if key.is_empty() { Some(Marker::NoStack) } else { key.leaf };
        let node = match (self.shape.innermost_only, leaf) {
            (false, _) => {
                let top = key.root.map_or(top, |marker| self.child_marked(top, marker));
                self.add_frames(top, key.stack, tables)
            }
            (true, Some(_)) => top,
            (true, None) if key.stack == 0 => {
                key.root.map_or(top, |marker| self.child_marked(top, marker))
            }
            (true, None) => {
                let labels = self.labels_of(tables.leaf(key.stack), tables);
                let label = self.resolved.of(tables).labels[labels.end as usize - 1];
                self.nodes.child(top, label)
            }
        };
        leaf.map_or(node, |marker| self.child_marked(node, marker))
    }

    fn add_frames(&mut self, top: NodeId, stack: StackId, tables: &Tables) -> NodeId {
        let resolved = self.resolved.of(tables);
        let (last_top, node) = *slot(&mut resolved.stacks, stack);
        if node == ROOT {
            return self.resolve(top, stack, tables);
        } else if last_top == top {
            return node;
        } else if let Some(&node) = resolved.shared.get(&(top, stack)) {
            return node;
        }
        let node = self.resolve(top, stack, tables);
        self.resolved.of(tables).shared.insert((top, stack), node);
        node
    }

    /// Adds those frames of `stack` that lie inside its innermost caller that is known under `top`.
    fn resolve(&mut self, top: NodeId, mut stack: StackId, tables: &Tables) -> NodeId {
        let resolved = self.resolved.of(tables);
        let mut unresolved = std::mem::take(&mut resolved.unresolved);
        let mut node = loop {
            match resolved.stacks[stack as usize] {
                _ if stack == 0 => break top,
                (last_top, node) if last_top == top && node != ROOT => break node,
                _ => unresolved.push(stack),
            }
            stack = tables.parent(stack);
        };
        while let Some(stack) = unresolved.pop() {
            for index in self.labels_of(tables.leaf(stack), tables) {
                let label = self.resolved.of(tables).labels[index as usize];
                node = self.descend(node, label);
            }
            self.resolved.of(tables).stacks[stack as usize] = (top, node);
        }
        self.resolved.of(tables).unresolved = unresolved;
        node
    }

    /// Where the labels of the functions at one address are, outermost first.
    fn labels_of(&mut self, id: FrameId, tables: &Tables) -> Range<u32> {
        let Resolved { frames, labels, .. } = self.resolved.of(tables);
        let range = slot(frames, id);
        if range.start == range.end {
            let Shape { detail, hides_inlined, .. } = self.shape;
            let (start, module) = (labels.len() as u32, tables.frame(id).module);
            let shown =
                DisplayFrame::at(id, tables).filter(|at| !(hides_inlined && at.is_inlined()));
            labels.extend(shown.map(|frame| self.labels.of_frame(frame, module, detail, tables)));
            *range = start..labels.len() as u32;
        }
        range.clone()
    }

    /// The node of a call of `label` from `caller`.
    fn descend(&mut self, caller: NodeId, label: LabelId) -> NodeId {
        let is_collapsed = self.shape.collapses_recursion && self.label_id(caller) == label;
        if is_collapsed { caller } else { self.nodes.child(caller, label) }
    }

    /// The node for `name` under `parent`. A marker's name gives that marker.
    pub fn child_named(&mut self, parent: NodeId, name: &str) -> NodeId {
        let label = self.labels.named(name);
        self.nodes.child(parent, label)
    }

    /// The node for `marker` under `parent`.
    pub fn child_marked(&mut self, parent: NodeId, marker: Marker) -> NodeId {
        let label = self.labels.marker(marker);
        self.nodes.child(parent, label)
    }

    /// The node of [`Label::Partition`] `number`, under the root.
    pub fn partition(&mut self, number: u32) -> NodeId {
        let label = self.labels.partition(number);
        self.nodes.child(ROOT, label)
    }

    /// Copies `other` under `top`, asking `edit` about each node but the root, callers first.
    /// Returns, for each node of `other`, the node here that takes its weight.
    pub fn graft<'a>(
        &mut self,
        other: &Self,
        top: NodeId,
        mut edit: impl FnMut(NodeId) -> Edit<'a>,
    ) -> Vec<NodeId> {
        // By label of `other`: the label here when it is kept, and when it is renamed.
        let mut labels = vec![[None; 2]; other.label_count()];
        let mut moves = Vec::with_capacity(other.node_count());
        moves.push(top);
        for node in other.nodes() {
            let (parent, old) = (moves[other.parent(node) as usize], other.label_id(node));
            let [kept, renamed] = &mut labels[old as usize];
            let label = match edit(node) {
                Edit::Keep => {
                    Some(*kept.get_or_insert_with(|| self.labels.copy(&other.labels, old)))
                }
                Edit::Rename(name) => Some(*renamed.get_or_insert_with(|| self.labels.named(name))),
                Edit::Skip => None,
            };
            moves.push(label.map_or(parent, |label| self.nodes.child(parent, label)));
        }
        moves
    }

    /// Replaces the tree with a copy made by [`CallTree::graft`], which drops unused labels.
    /// `edit` gets each old node and its label.
    pub fn rebuild<'a>(
        &mut self,
        mut edit: impl FnMut(NodeId, LabelId) -> Edit<'a>,
    ) -> Vec<NodeId> {
        let mut old = std::mem::replace(self, Self::new(self.shape));
        old.nodes.drop_index();
        self.graft(&old, ROOT, |node| edit(node, old.label_id(node)))
    }

    /// Leaves only the root.
    pub fn clear(&mut self) {
        *self = Self::new(self.shape);
    }

    /// Frees what only the adding of more samples needs.
    pub fn drop_caches(&mut self) {
        self.resolved = Memo::default();
    }

    /// One more than the highest node number, for arrays indexed by it.
    pub fn node_count(&self) -> usize {
        self.nodes.all.len()
    }

    /// Every node but the root, callers first.
    pub fn nodes(&self) -> Range<NodeId> {
        1..self.node_count() as NodeId
    }

    /// A node's caller. The root is its own.
    #[inline]
    pub fn parent(&self, node: NodeId) -> NodeId {
        self.nodes.all[node as usize].parent
    }

    /// A node and its callers, innermost first, without the root.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| Some(self.parent(node)))
            .take_while(|&node| node != ROOT)
    }

    /// An index of every node's children.
    pub fn children(&self) -> Children {
        self.nodes.children()
    }

    /// Turns each node's own weight into that with all its callees. `add` adds a weight to a sum.
    pub fn totals<W: Copy>(&self, mut weights: Vec<W>, add: impl Fn(&mut W, W)) -> Vec<W> {
        for node in (1..weights.len()).rev() {
            let weight = weights[node];
            add(&mut weights[self.parent(node as NodeId) as usize], weight);
        }
        weights
    }

    /// The number of a node's label.
    #[inline]
    pub fn label_id(&self, node: NodeId) -> LabelId {
        self.nodes.all[node as usize].label
    }

    /// The label with this number.
    #[inline]
    pub fn label(&self, id: LabelId) -> Label<'_> {
        self.labels.get(id)
    }

    /// A node's label.
    #[inline]
    pub fn label_of(&self, node: NodeId) -> Label<'_> {
        self.label(self.label_id(node))
    }

    /// The name of a node's label.
    #[inline]
    pub fn name(&self, node: NodeId) -> &str {
        self.label_of(node).name()
    }

    /// Every label, in the order of their numbers.
    pub fn labels(&self) -> impl Iterator<Item = Label<'_>> {
        (0..self.label_count() as LabelId).map(|id| self.label(id))
    }

    /// One more than the highest label number.
    pub fn label_count(&self) -> usize {
        self.labels.count()
    }

    /// The length of the functions' and modules' names of all labels.
    pub fn name_bytes(&self) -> usize {
        self.labels.name_bytes()
    }

    /// The files of code, in a tree that keeps addresses.
    pub fn binaries(&self) -> &[Binary] {
        self.labels.binaries()
    }

    /// The index there of the file that a label's address is in.
    pub fn binary_of(&self, id: LabelId) -> Option<u32> {
        self.labels.binary_of(id)
    }
}
