//! Stacks of names as a tree, at eight bytes a node. Weights are kept beside it, by node.

use rustc_hash::FxHashMap;

use crate::numbering::Strings;

/// The number of a name in a [`Tree`].
pub type NameId = u32;
/// The number of a node in a [`Tree`]. It is always higher than its parent's.
pub type NodeId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Node {
    parent: NodeId,
    name: NameId,
}

/// Sequences of numbers, each shared prefix once.
#[derive(Clone, Debug)]
pub struct Trie {
    nodes: Vec<Node>,
    /// The nodes that do not directly follow their parents. A new stack adds a run of nodes, so
    /// there is at most one of these for each stack.
    branches: FxHashMap<Node, NodeId>,
}

impl Default for Trie {
    fn default() -> Self {
        Self { nodes: vec![Node { parent: Tree::ROOT, name: 0 }], branches: FxHashMap::default() }
    }
}

impl Trie {
    /// The node for `name` under `parent`, which is added if it is new.
    pub fn child(&mut self, parent: NodeId, name: u32) -> NodeId {
        let (node, new) = (Node { parent, name }, self.nodes.len() as NodeId);
        let id = match self.nodes.get(parent as usize + 1) {
            Some(next) if *next != node => *self.branches.entry(node).or_insert(new),
            _ => parent + 1,
        };
        if id == new {
            self.nodes.push(node);
        }
        id
    }

    /// A node and its ancestors, each with its last number, up to but without the root.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = (NodeId, u32)> {
        std::iter::successors(Some(node), |&node| Some(self.nodes[node as usize].parent))
            .take_while(|&node| node != Tree::ROOT)
            .map(|node| (node, self.nodes[node as usize].name))
    }
}

/// Every stack that was added, each shared prefix once.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    names: Strings,
    trie: Trie,
}

impl Tree {
    /// The empty stack.
    pub const ROOT: NodeId = 0;

    /// The number of `name`, which is added if it is new.
    pub fn intern(&mut self, name: &str) -> NameId {
        self.names.number(name)
    }

    /// The node for `name` called by `parent`, which is added if it is new.
    pub fn child(&mut self, parent: NodeId, name: NameId) -> NodeId {
        self.trie.child(parent, name)
    }

    /// The same for a name given as text.
    pub fn child_named(&mut self, parent: NodeId, name: &str) -> NodeId {
        let name = self.intern(name);
        self.child(parent, name)
    }

    /// One more than the highest node number, for arrays indexed by it.
    pub fn node_count(&self) -> usize {
        self.trie.nodes.len()
    }

    /// A node's caller. The root is its own.
    pub fn parent(&self, node: NodeId) -> NodeId {
        self.trie.nodes[node as usize].parent
    }

    /// The number of a node's name.
    pub fn name_id(&self, node: NodeId) -> NameId {
        self.trie.nodes[node as usize].name
    }

    /// A node's name; empty for the root.
    pub fn name(&self, node: NodeId) -> &str {
        self.names.get(self.name_id(node))
    }

    /// Every name, in the order of their numbers.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter()
    }

    /// A node and its callers, innermost first, without the root.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.trie.ancestry(node).map(|(node, _)| node)
    }
}

/// The children of every node of a finished tree.
pub struct Children {
    first: Vec<NodeId>,
    next: Vec<NodeId>,
}

impl Children {
    /// Indexes the children of every node of `tree`.
    pub fn new(tree: &Tree) -> Self {
        let mut first = vec![Tree::ROOT; tree.node_count()];
        let mut next = first.clone();
        for (id, node) in tree.trie.nodes.iter().enumerate().skip(1) {
            next[id] = std::mem::replace(&mut first[node.parent as usize], id as NodeId);
        }
        Self { first, next }
    }

    /// In no useful order.
    pub fn of(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let first = self.first[node as usize];
        std::iter::successors(Some(first), |&child| Some(self.next[child as usize]))
            .take_while(|&child| child != Tree::ROOT)
    }
}
