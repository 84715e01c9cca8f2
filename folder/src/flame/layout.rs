//! Turns stacks into the lines that inferno is to draw from left to right, with whole weights.

use std::fmt::Write;

use perfpipe_profile::{CallTree, Edit, NodeId, Resolution, Stacks};

use super::markup::frame_text;

/// The frame that stacks which exist only in the base stand on.
const VANISHED: &str = "[vanished]";

pub(super) struct Layout {
    factor: f64,
    min_share: f64,
}

impl Layout {
    pub(super) fn new(resolution: Resolution, min_share: f64) -> Self {
        Self { factor: resolution.factor(), min_share }
    }

    /// One line for each run, in their order.
    pub(super) fn chart(&self, tree: &CallTree, runs: &[(NodeId, f64)]) -> String {
        let names: Vec<_> = tree.labels().map(|label| frame_text(label.name())).collect();
        let (mut text, mut path) = (String::new(), Vec::<&str>::new());
        for &(node, weight) in runs {
            path.clear();
            path.extend(tree.ancestry(node).map(|node| &*names[tree.label_id(node) as usize]));
            path.reverse();
            let _ = writeln!(text, "{} {}", path.join(";"), self.units(weight));
        }
        text
    }

    /// The lines of a flame graph, with callees in alphabetical order. A frame that is too narrow
    /// to draw adds its width to its caller's line, which spares inferno most of a large profile.
    /// `growth` is the change in each node's own weight.
    pub(super) fn graph(&self, tree: &CallTree, weights: &[f64], growth: Option<&[f64]>) -> String {
        let totals = tree
            .totals(weights.iter().map(|&weight| self.units(weight)).collect(), |sum, units| {
                *sum += units
            });
        let least = ((totals[0] as f64 * self.min_share).ceil() as i64).max(1);
        let is_drawn = |node: &NodeId| totals[*node as usize] >= least;
        let children = tree.children();
        let names: Vec<_> = tree.labels().map(|label| frame_text(label.name())).collect();
        let (mut text, mut line) = (String::new(), String::new());
        // Narrow outermost frames have no caller to add to. inferno leaves them out itself.
        let mut tasks: Vec<_> = children.of(CallTree::ROOT).map(|node| (node, 0)).collect();
        tasks.sort_unstable_by_key(|(node, _)| std::cmp::Reverse(tree.name(*node)));
        while let Some((node, start)) = tasks.pop() {
            line.truncate(start);
            line.extend([if start > 0 { ";" } else { "" }, &names[tree.label_id(node) as usize]]);
            let first = tasks.len();
            tasks.extend(children.of(node).filter(is_drawn).map(|child| (child, line.len())));
            let callees = &mut tasks[first..];
            callees.sort_unstable_by_key(|(node, _)| std::cmp::Reverse(tree.name(*node)));
            let drawn: i64 = callees.iter().map(|(child, _)| totals[*child as usize]).sum();
            let own = totals[node as usize] - drawn;
            // inferno colours a frame by the first line that reaches it, so its own comes first.
            let _ = match growth.map(|growth| self.units(growth[node as usize])) {
                None | Some(0) if own == 0 => continue,
                None => writeln!(text, "{line} {own}"),
                Some(growth) => writeln!(text, "{line} {} {own}", (own - growth).max(0)),
            };
        }
        text
    }

    /// The lines of a differential flame graph.
    pub(super) fn differential(&self, base: &Stacks, new: &Stacks) -> String {
        let mut tree = new.tree().clone();
        let is_alive = tree.totals(new.weights().to_vec(), |sum, weight| *sum += weight);
        let in_place = tree.graft(base.tree(), CallTree::ROOT, |_| Edit::Keep);
        let vanished = tree.child_named(CallTree::ROOT, VANISHED);
        let apart = tree.graft(base.tree(), vanished, |_| Edit::Keep);
        let mut weights = new.weights().to_vec();
        weights.resize(tree.node_count(), 0.0);
        let mut growth = weights.clone();
        for (node, weight) in base.weights().iter().enumerate() {
            let mut place = in_place[node] as usize;
            if !is_alive.get(place).is_some_and(|&total| total > 0.0) {
                place = apart[node] as usize;
                weights[place] += weight;
            }
            growth[place] -= weight;
        }
        self.graph(&tree, &weights, Some(&growth))
    }

    /// Whatever has weight keeps some.
    fn units(&self, weight: f64) -> i64 {
        match (weight * self.factor).round() as i64 {
            0 => (weight > 0.0).into(),
            units => units,
        }
    }
}
