//! The links of a call tree: each node's parent and label, and the way from a parent to its child.

use rustc_hash::FxHashMap;

use super::labels::LabelId;

/// The number of a node in a tree. It is always higher than its parent's.
pub type NodeId = u32;

pub(super) const ROOT: NodeId = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) parent: NodeId,
    pub(super) label: LabelId,
}

#[derive(Clone, Debug)]
pub(super) struct Nodes {
    pub(super) all: Vec<Node>,
    /// The nodes that do not directly follow their parents. A new stack adds a run of nodes, so
    /// there is at most one of these for each stack.
    branches: FxHashMap<Node, NodeId>,
}

impl Default for Nodes {
    fn default() -> Self {
        Self { all: vec![Node { parent: ROOT, label: 0 }], branches: FxHashMap::default() }
    }
}

impl Nodes {
    /// The node for `label` under `parent`, which is added if it is new.
    #[inline]
    pub(super) fn child(&mut self, parent: NodeId, label: LabelId) -> NodeId {
        let (node, new) = (Node { parent, label }, self.all.len() as NodeId);
        let id = match self.all.get(parent as usize + 1) {
            Some(next) if *next != node => *self.branches.entry(node).or_insert(new),
            _ => parent + 1,
        };
        if id == new {
            self.all.push(node);
        }
        id
    }

    /// Frees memory. No node may be added afterwards.
    pub(super) fn drop_index(&mut self) {
        self.branches = FxHashMap::default();
    }

    pub(super) fn children(&self) -> Children {
        let mut first = vec![ROOT; self.all.len()];
        let mut next = first.clone();
        for (id, node) in self.all.iter().enumerate().skip(1) {
            next[id] = std::mem::replace(&mut first[node.parent as usize], id as NodeId);
        }
        Children { first, next }
    }
}

/// The children of every node of a finished tree.
pub struct Children {
    first: Vec<NodeId>,
    next: Vec<NodeId>,
}

impl Children {
    /// The children of `node`, in no useful order.
    pub fn of(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let first = self.first[node as usize];
        std::iter::successors(Some(first), |&child| Some(self.next[child as usize]))
            .take_while(|&child| child != ROOT)
    }
}
