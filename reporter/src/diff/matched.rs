//! The stacks of both sides under names that survive a rebuild, with each one's mean amount.

use perfpipe_profile::{NameId, NodeId, Tree};
use rustc_hash::FxHashMap;

use super::Runs;
use super::names::stable;

/// An amount on the base side and on the new one.
pub(super) type Pair = [f64; 2];

pub(super) fn add(sum: &mut Pair, amounts: Pair) {
    *sum = [sum[0] + amounts[0], sum[1] + amounts[1]];
}

pub(super) struct Matched {
    pub(super) tree: Tree,
    /// By node, its own amount in the mean run.
    pub(super) own: Vec<Pair>,
}

impl Matched {
    /// Also returns the node here for each node of `runs`.
    pub(super) fn new(runs: &Runs) -> (Self, Vec<NodeId>) {
        let old = &runs.tree;
        let mut old_own = vec![Pair::default(); old.node_count()];
        for (side, runs) in runs.sides.iter().enumerate() {
            for (node, amount) in runs.iter().flat_map(|run| run.stacks()) {
                old_own[node as usize][side] += amount / runs.len() as f64;
            }
        }
        let programs = one_sided_roots(old, &old_own);
        let mut tree = Tree::default();
        let mut names: FxHashMap<NameId, NameId> = FxHashMap::default();
        let mut nodes = vec![Tree::ROOT];
        for node in 1..old.node_count() as NodeId {
            if programs.binary_search(&node).is_ok() {
                nodes.push(Tree::ROOT);
                continue;
            }
            let name = names.entry(old.name_id(node));
            let name = *name.or_insert_with(|| tree.intern(&stable(old.name(node))));
            nodes.push(tree.child(nodes[old.parent(node) as usize], name));
        }
        let mut own = vec![Pair::default(); tree.node_count()];
        for (node, amounts) in nodes.iter().zip(old_own) {
            add(&mut own[*node as usize], amounts);
        }
        (Self { tree, own }, nodes)
    }

    /// Every node but the root, callers first.
    pub(super) fn nodes(&self) -> std::ops::Range<NodeId> {
        1..self.tree.node_count() as NodeId
    }

    /// By node, its amount with that of all that it calls.
    pub(super) fn totals(&self) -> Vec<Pair> {
        totals(&self.tree, &self.own)
    }
}

fn totals(tree: &Tree, own: &[Pair]) -> Vec<Pair> {
    let mut totals = own.to_vec();
    for node in (1..own.len()).rev() {
        let amounts = totals[node];
        add(&mut totals[tree.parent(node as NodeId) as usize], amounts);
    }
    totals
}

/// Folded stacks start with a thread's name, which would keep `app-old` and `app-new` apart. Such
/// a frame is outermost, has no time of its own, and is on one side only.
fn one_sided_roots(tree: &Tree, own: &[Pair]) -> Vec<NodeId> {
    let totals = totals(tree, own);
    let roots = || (1..own.len() as NodeId).filter(|node| tree.parent(*node) == Tree::ROOT);
    let mut by_name: FxHashMap<_, Pair> = FxHashMap::default();
    for node in roots() {
        add(by_name.entry(stable(tree.name(node))).or_default(), totals[node as usize]);
    }
    let is_one_sided = |node: &NodeId| by_name[&stable(tree.name(*node))].contains(&0.0);
    roots().filter(|node| own[*node as usize] == [0.0; 2]).filter(is_one_sided).collect()
}
