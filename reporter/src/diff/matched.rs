//! The stacks of both sides under names that survive a rebuild, with each one's mean amount.

use perfpipe_profile::{CallTree, Edit, NodeId};
use rustc_hash::FxHashMap;

use super::names::stable;
use super::runs::{Run, Runs};

/// An amount on the base side and on the new one.
pub(super) type Pair = [f64; 2];

pub(super) fn add(sum: &mut Pair, amounts: Pair) {
    *sum = [sum[0] + amounts[0], sum[1] + amounts[1]];
}

/// The sides that have something in any stack, as a bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Sides(u8);

impl Sides {
    pub(super) const BASE: Self = Self(1);
    pub(super) const NEW: Self = Self(2);
    pub(super) const BOTH: Self = Self(3);

    pub(super) fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

pub(super) struct Matched {
    pub(super) tree: CallTree,
    /// The nodes that have amounts of their own, in order, with those in the mean run.
    pub(super) own: Vec<(NodeId, Pair)>,
    /// By node.
    pub(super) sides: Vec<Sides>,
}

impl Matched {
    /// Takes the tree of `runs`, whose stacks are from then on nodes here.
    pub(super) fn new(runs: &mut Runs) -> Self {
        let mut tree = std::mem::take(&mut runs.tree);
        let mut sides = sides_of_nodes(&tree, &runs.sides);
        let programs = one_sided_roots(&tree, &sides, &runs.sides);
        let names: Vec<_> = tree.labels().map(|label| stable(label.name())).collect();
        let is_renamed = tree.labels().zip(&names).any(|(label, name)| label.name() != name);
        if is_renamed || !programs.is_empty() {
            let names: Vec<_> = names.into_iter().map(String::from).collect();
            let moves = tree.rebuild(|node, label| match programs.binary_search(&node) {
                Ok(_) => Edit::Skip,
                Err(_) => Edit::Rename(&names[label as usize]),
            });
            runs.sides.iter_mut().flatten().for_each(|run| run.move_stacks(&moves));
            sides = sides_of_nodes(&tree, &runs.sides);
        }
        Self { own: mean_amounts(tree.node_count(), &runs.sides), tree, sides }
    }
}

fn sides_of_nodes(tree: &CallTree, runs: &[Vec<Run>; 2]) -> Vec<Sides> {
    let mut sides = vec![Sides::default(); tree.node_count()];
    for (side, runs) in [Sides::BASE, Sides::NEW].into_iter().zip(runs) {
        runs.iter().flat_map(Run::stacks).for_each(|(node, _)| sides[node as usize].add(side));
    }
    tree.totals(sides, Sides::add)
}

fn mean_amounts(nodes: usize, runs: &[Vec<Run>; 2]) -> Vec<(NodeId, Pair)> {
    let mut places = vec![0; nodes];
    runs.iter().flatten().flat_map(Run::stacks).for_each(|(node, _)| places[node as usize] = 1);
    let mut own = Vec::new();
    for (node, place) in (0..).zip(&mut places).filter(|(_, place)| **place != 0) {
        *place = own.len() as u32;
        own.push((node, Pair::default()));
    }
    for (side, runs) in runs.iter().enumerate() {
        for (node, amount) in runs.iter().flat_map(Run::stacks) {
            own[places[node as usize] as usize].1[side] += amount / runs.len() as f64;
        }
    }
    own
}

/// Folded stacks start with a thread's name, which would keep `app-old` and `app-new` apart. Such
/// a frame is outermost, has no time of its own, and is on one side only.
fn one_sided_roots(tree: &CallTree, sides: &[Sides], runs: &[Vec<Run>; 2]) -> Vec<NodeId> {
    let is_root = |node: &NodeId| tree.parent(*node) == CallTree::ROOT;
    let mut roots: Vec<_> = tree.nodes().filter(is_root).collect();
    let mut by_name: FxHashMap<_, Sides> = FxHashMap::default();
    for &node in &roots {
        by_name.entry(stable(tree.name(node))).or_default().add(sides[node as usize]);
    }
    let stacks = runs.iter().flatten().flat_map(Run::stacks).map(|(node, _)| node);
    let with_time: rustc_hash::FxHashSet<_> = stacks.filter(is_root).collect();
    roots.retain(|node| {
        !with_time.contains(node) && by_name[&stable(tree.name(*node))] != Sides::BOTH
    });
    roots
}
