//! The stacks of both sides under names that survive a rebuild, with each one's mean amount.

use perfpipe_profile::{CallTree, Edit, NodeId};
use rustc_hash::FxHashMap;

use super::names::stable;
use super::runs::Runs;

/// An amount on the base side and on the new one.
pub(super) type Pair = [f64; 2];

pub(super) fn add(sum: &mut Pair, amounts: Pair) {
    *sum = [sum[0] + amounts[0], sum[1] + amounts[1]];
}

pub(super) struct Matched {
    pub(super) tree: CallTree,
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
        let names: Vec<_> = old.labels().map(|label| stable(label.name())).collect();
        let mut tree = CallTree::default();
        let nodes = tree.graft(old, CallTree::ROOT, |node| match programs.binary_search(&node) {
            Ok(_) => Edit::Skip,
            Err(_) => Edit::Rename(&names[old.label_id(node) as usize]),
        });
        let mut own = vec![Pair::default(); tree.node_count()];
        for (node, amounts) in nodes.iter().zip(old_own) {
            add(&mut own[*node as usize], amounts);
        }
        (Self { tree, own }, nodes)
    }

    /// By node, its amount with that of all that it calls.
    pub(super) fn totals(&self) -> Vec<Pair> {
        self.tree.totals(self.own.clone(), add)
    }
}

/// Folded stacks start with a thread's name, which would keep `app-old` and `app-new` apart. Such
/// a frame is outermost, has no time of its own, and is on one side only.
fn one_sided_roots(tree: &CallTree, own: &[Pair]) -> Vec<NodeId> {
    let totals = tree.totals(own.to_vec(), add);
    let roots = || (1..own.len() as NodeId).filter(|node| tree.parent(*node) == CallTree::ROOT);
    let mut by_name: FxHashMap<_, Pair> = FxHashMap::default();
    for node in roots() {
        add(by_name.entry(stable(tree.name(node))).or_default(), totals[node as usize]);
    }
    let is_one_sided = |node: &NodeId| by_name[&stable(tree.name(*node))].contains(&0.0);
    roots().filter(|node| own[*node as usize] == [0.0; 2]).filter(is_one_sided).collect()
}
