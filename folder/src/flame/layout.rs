//! Turns stacks into frames with whole widths and their places from left to right.

use std::cmp::Reverse;

use perfpipe_profile::{CallTree, Edit, LabelId, NodeId, Resolution, Stacks};

/// The frame that stacks which exist only in the base stand on.
const VANISHED: &str = "[vanished]";
/// Of the frames that are too narrow to draw, only the widest are kept to zoom and search in.
pub(super) const MOST_KEPT: usize = 500_000;

#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub(super) label: LabelId,
    pub(super) depth: u32,
    pub(super) x: i64,
    pub(super) width: i64,
    /// Only in a differential graph.
    pub(super) change: Option<Change>,
}

#[derive(Clone, Copy)]
pub(super) struct Change {
    /// The frame's weight with its callees, on each side.
    pub(super) before: i64,
    pub(super) after: i64,
    /// The change in its own weight.
    pub(super) growth: i64,
}

/// Frames in depth-first order. The first is the whole.
pub(super) struct Frames {
    pub(super) all: Vec<Frame>,
    /// The name of each label.
    pub(super) names: Vec<String>,
    /// No frame was left out.
    pub(super) is_complete: bool,
}

pub(super) struct Layout {
    factor: f64,
    /// Frames with this share are kept however many they are.
    kept_share: f64,
}

impl Layout {
    pub(super) fn new(resolution: Resolution, kept_share: f64) -> Self {
        Self { factor: resolution.factor(), kept_share }
    }

    /// The runs in their order. Only neighbours share their callers.
    pub(super) fn chart(&self, tree: &CallTree, runs: &[(NodeId, f64)]) -> Frames {
        let mut all = vec![Frame { label: 0, depth: 0, x: 0, width: 0, change: None }];
        // The last run's nodes with their places in `all`, and this run's nodes.
        let (mut open, mut path) = (Vec::<(NodeId, usize)>::new(), Vec::new());
        for &(node, weight) in runs {
            path.clear();
            path.extend(tree.ancestry(node));
            let shared = open.iter().zip(path.iter().rev()).take_while(|(a, b)| a.0 == **b).count();
            open.truncate(shared);
            let (x, units) = (all[0].width, self.units(weight));
            for &node in path.iter().rev().skip(shared) {
                open.push((node, all.len()));
                let (label, depth) = (tree.label_id(node), open.len() as u32);
                all.push(Frame { label, depth, x, width: 0, change: None });
            }
            open.iter().for_each(|(_, place)| all[*place].width += units);
            all[0].width += units;
        }
        let (count, least) = (all.len(), self.least_kept(all.iter().map(|it| it.width).collect()));
        all.retain(|frame| frame.width >= least);
        Frames { is_complete: all.len() == count, names: names(tree), all }
    }

    /// A flame graph: each frame's own weight, and then its callees in alphabetical order.
    pub(super) fn graph(&self, tree: &CallTree, weights: &[f64]) -> Frames {
        self.changed_graph(tree, weights, |_| None)
    }

    /// A differential flame graph.
    pub(super) fn differential(&self, base: &Stacks, new: &Stacks) -> Frames {
        let mut tree = new.tree().clone();
        let in_place = tree.graft(base.tree(), CallTree::ROOT, |_| Edit::Keep);
        let vanished = tree.child_named(CallTree::ROOT, VANISHED);
        let apart = tree.graft(base.tree(), vanished, |_| Edit::Keep);
        let mut weights = new.weights().to_vec();
        weights.resize(tree.node_count(), 0.0);
        let after = self.totals(&tree, &weights);
        let (mut growth, mut before) = (weights.clone(), vec![0.0; tree.node_count()]);
        for (node, weight) in base.weights().iter().enumerate() {
            let mut place = in_place[node] as usize;
            before[place] += weight;
            if after[place] == 0 {
                place = apart[node] as usize;
                weights[place] += weight;
                before[place] += weight;
            }
            growth[place] -= weight;
        }
        // A vanished stack was part of its old callers, and must count only once in the whole.
        let mut before = self.totals(&tree, &before);
        before[0] -= before[vanished as usize];
        self.changed_graph(&tree, &weights, |node| {
            let growth = self.units(growth[node]);
            Some(Change { before: before[node], after: after[node], growth })
        })
    }

    fn changed_graph(
        &self,
        tree: &CallTree,
        weights: &[f64],
        change: impl Fn(usize) -> Option<Change>,
    ) -> Frames {
        let (totals, children) = (self.totals(tree, weights), tree.children());
        let least = self.least_kept(totals.clone());
        let (mut all, mut tasks, mut callees) = (Vec::new(), vec![(CallTree::ROOT, 0, 0)], vec![]);
        while let Some((node, depth, x)) = tasks.pop() {
            let width = totals[node as usize];
            let (label, change) = (tree.label_id(node), change(node as usize));
            all.push(Frame { label, depth, x, width, change });
            callees.extend(children.of(node).filter(|child| totals[*child as usize] >= least));
            callees.sort_unstable_by_key(|child| Reverse(tree.name(*child)));
            let mut left = x + width;
            for child in callees.drain(..) {
                left -= totals[child as usize];
                tasks.push((child, depth + 1, left));
            }
        }
        let is_complete = totals.iter().all(|total| !(1..least).contains(total));
        Frames { all, names: names(tree), is_complete }
    }

    fn totals(&self, tree: &CallTree, weights: &[f64]) -> Vec<i64> {
        let own = weights.iter().map(|&weight| self.units(weight)).collect();
        tree.totals(own, |sum, units| *sum += units)
    }

    /// The width under which frames are left out. The first of `widths` is the whole.
    fn least_kept(&self, mut widths: Vec<i64>) -> i64 {
        let always = (widths[0] as f64 * self.kept_share).ceil() as i64;
        if widths.len() <= MOST_KEPT {
            return 1;
        }
        let (_, first_left_out, _) = widths.select_nth_unstable_by_key(MOST_KEPT, |w| Reverse(*w));
        always.min(*first_left_out + 1).max(1)
    }

    /// Whatever has weight keeps some.
    fn units(&self, weight: f64) -> i64 {
        match (weight * self.factor).round() as i64 {
            0 => (weight > 0.0).into(),
            units => units,
        }
    }
}

fn names(tree: &CallTree) -> Vec<String> {
    tree.labels().map(|label| label.name().to_owned()).collect()
}
