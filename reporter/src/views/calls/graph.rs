//! A tree of calls with the weights of one measure, read by function, downwards or upwards.
//!
//! A sample counts once towards a function, however often that is on its stack. Stacks can be
//! very deep, so nothing here recurses.

use std::cmp::Reverse;

use perfpipe_profile::{CallTree, NodeId};
use rustc_hash::FxHashMap;

use super::weight::{Sums, Weight};

/// The number of a label that stands for the same row wherever it is in the tree.
pub(in crate::views) type RowLabelId = u32;

/// No node: the root is nobody's child or sibling.
const NONE: NodeId = CallTree::ROOT;

#[derive(Clone, Copy, Default)]
struct Node {
    label: RowLabelId,
    parent: NodeId,
    first_child: NodeId,
    next_sibling: NodeId,
    own: Weight,
    total: Weight,
}

/// Which way a tree is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::views) enum Direction {
    Callees,
    Callers,
}

/// One line of a tree: a function, reached by the lines above it.
#[derive(Clone)]
pub(in crate::views) struct Branch {
    pub(in crate::views) label: RowLabelId,
    pub(in crate::views) sums: Sums,
    /// The nodes that it merges, each with the weight that arrives there.
    members: Vec<(NodeId, Weight)>,
}

pub(in crate::views) struct Graph {
    nodes: Vec<Node>,
}

impl Graph {
    /// `nodes` has the parent and the label of each node, from the root on.
    pub(super) fn new(
        nodes: impl Iterator<Item = (NodeId, RowLabelId)>,
        weights: impl Iterator<Item = (NodeId, Weight)>,
    ) -> Self {
        let node = |(parent, label)| Node { label, parent, ..Node::default() };
        let mut nodes: Vec<_> = nodes.map(node).collect();
        let ids = 0..nodes.len() as NodeId;
        for (id, weight) in weights {
            (nodes[id as usize].own, nodes[id as usize].total) = (weight, weight);
        }
        for id in ids.skip(1).rev() {
            let Node { parent, total, .. } = nodes[id as usize];
            if total.period > 0 {
                let parent = &mut nodes[parent as usize];
                parent.total += total;
                nodes[id as usize].next_sibling = std::mem::replace(&mut parent.first_child, id);
            }
        }
        Self { nodes }
    }

    /// The weight of all samples.
    pub(in crate::views) fn total(&self) -> Weight {
        self.node(CallTree::ROOT).total
    }

    /// The sums of `count` rows, given the row that each label belongs to.
    pub(in crate::views) fn sums(
        &self,
        count: usize,
        row_of: impl Fn(RowLabelId) -> Option<usize>,
    ) -> Vec<Sums> {
        let mut sums = vec![Sums::default(); count];
        self.walk(count, row_of, |id, row, outer| {
            sums[row].own += self.node(id).own;
            if outer == NONE {
                sums[row].total += self.node(id).total;
            }
        });
        sums
    }

    /// The first lines of the whole tree: the outermost functions, or the innermost.
    pub(in crate::views) fn roots(&self, direction: Direction) -> Vec<Branch> {
        match direction {
            Direction::Callees => self.merge(self.children(CallTree::ROOT), true),
            Direction::Callers => {
                self.merge((0..).zip(&self.nodes).map(|(id, node)| (id, node.own)), true)
            }
        }
    }

    /// The first lines of the trees of some of `count` labels. Callees start from a function's
    /// outermost call in each stack, and callers from its innermost.
    pub(in crate::views) fn around(
        &self,
        direction: Direction,
        count: usize,
        is_wanted: impl Fn(RowLabelId) -> bool,
    ) -> Vec<Branch> {
        let mut members = FxHashMap::<NodeId, Weight>::default();
        let row_of = |label| is_wanted(label).then_some(label as usize);
        self.walk(count, row_of, |id, _, outer| {
            let total = self.node(id).total;
            if direction == Direction::Callers || outer == NONE {
                members.insert(id, total);
            }
            if direction == Direction::Callers {
                members.entry(outer).and_modify(|weight| *weight = weight.without(total));
            }
        });
        self.merge(members.into_iter(), true)
    }

    /// The lines under `branch`.
    pub(in crate::views) fn expand(&self, branch: &Branch, direction: Direction) -> Vec<Branch> {
        let members = branch.members.iter();
        match direction {
            Direction::Callees => self.merge(members.flat_map(|&(id, _)| self.children(id)), true),
            Direction::Callers => {
                self.merge(members.map(|&(id, weight)| (self.node(id).parent, weight)), false)
            }
        }
    }

    fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    fn children(&self, parent: NodeId) -> impl Iterator<Item = (NodeId, Weight)> {
        let next = |&id: &NodeId| Some(self.node(id).next_sibling);
        let ids = std::iter::successors(Some(self.node(parent).first_child), next);
        ids.take_while(|&id| id != NONE).map(|id| (id, self.node(id).total))
    }

    /// Groups nodes by label, the heaviest first.
    fn merge(&self, nodes: impl Iterator<Item = (NodeId, Weight)>, has_own: bool) -> Vec<Branch> {
        let mut nodes: Vec<_> = nodes.filter(|&(id, w)| id != NONE && w.period > 0).collect();
        nodes.sort_unstable_by_key(|&(id, _)| self.node(id).label);
        let branch = |members: &[(NodeId, Weight)]| {
            let mut sums = Sums::default();
            for &(id, weight) in members {
                sums.total += weight;
                sums.own += if has_own { self.node(id).own } else { Weight::default() };
            }
            Branch { label: self.node(members[0].0).label, sums, members: members.to_vec() }
        };
        let groups = nodes.chunk_by(|a, b| self.node(a.0).label == self.node(b.0).label);
        let mut branches: Vec<_> = groups.map(branch).collect();
        branches.sort_by_key(|branch| Reverse(branch.sums.total));
        branches
    }

    /// Visits each node that has weight and a row, callers first. `visit` gets the node, its row,
    /// and its nearest caller of the same row.
    fn walk(
        &self,
        count: usize,
        row_of: impl Fn(RowLabelId) -> Option<usize>,
        mut visit: impl FnMut(NodeId, usize, NodeId),
    ) {
        let mut innermost = vec![NONE; count];
        // Each caller of `next`, with what it displaced in `innermost`.
        let mut path: Vec<(NodeId, Option<(usize, NodeId)>)> = Vec::new();
        let mut next = self.node(CallTree::ROOT).first_child;
        loop {
            if next != NONE {
                let displaced = row_of(self.node(next).label).map(|row| {
                    visit(next, row, innermost[row]);
                    (row, std::mem::replace(&mut innermost[row], next))
                });
                path.push((next, displaced));
                next = self.node(next).first_child;
                continue;
            }
            let Some((finished, displaced)) = path.pop() else { return };
            if let Some((row, outer)) = displaced {
                innermost[row] = outer;
            }
            next = self.node(finished).next_sibling;
        }
    }
}
