//! Writes a tree as lines, without recursion and without holding more than one line.

use std::borrow::Cow;
use std::io::{self, Write};

use perfpipe_profile::{CallTree, Children, Marker, NodeId};
use rustc_hash::FxHashMap;

use super::rounding::Rounding;

/// A sample that keeps its place in time.
pub(super) struct TimedStack {
    /// The number of its recording, and its time there.
    pub(super) order: (u32, u64),
    pub(super) node: NodeId,
    pub(super) period: u64,
}

/// The stacks under `top`, each after `prefix`.
pub(super) struct Lines<'a> {
    pub(super) tree: &'a CallTree,
    /// By label.
    pub(super) texts: &'a [Cow<'a, str>],
    pub(super) top: NodeId,
    pub(super) prefix: &'a str,
}

/// The line that ends at a node, or all the lines that go through it.
struct Pending {
    node: NodeId,
    /// How much of the line comes before the node's name.
    start: usize,
    /// What follows the name: a space and the weight, or if empty the `;` before a callee.
    weight: String,
}

impl Lines<'_> {
    /// Writes in the order of the lines' bytes. No name holds a `;`, so the lines through one node
    /// stay together, and it is enough to sort each node's callees.
    pub(super) fn write_sorted(
        &self,
        children: &Children,
        sums: &FxHashMap<NodeId, u64>,
        mut rounding: Rounding,
        output: &mut impl Write,
    ) -> io::Result<()> {
        let mut line = self.prefix.to_owned();
        if let Some(&period) = sums.get(&self.top) {
            let name = Marker::NoStack.name();
            writeln!(output, "{line}{name} {}", rounding.weigh(name, period))?;
        }
        let (mut pending, mut callees, mut parent) = (Vec::new(), Vec::new(), self.top);
        loop {
            let (first, start) = (pending.len(), line.len());
            // Remainders are carried in the order of names, whatever the order of the input.
            callees.extend(children.of(parent));
            callees.sort_unstable_by_key(|node| std::cmp::Reverse(self.text(*node)));
            for node in callees.drain(..) {
                if let Some(&period) = sums.get(&node) {
                    let weight = rounding.weigh(self.text(node), period);
                    pending.push(Pending { node, start, weight: format!(" {weight}") });
                }
                if children.of(node).next().is_some() {
                    pending.push(Pending { node, start, weight: String::new() });
                }
            }
            pending[first..].sort_unstable_by(|a, b| self.bytes(b).cmp(self.bytes(a)));
            parent = loop {
                let Some(next) = pending.pop() else { return Ok(()) };
                line.truncate(next.start);
                line.push_str(self.text(next.node));
                if next.weight.is_empty() {
                    line.push(';');
                    break next.node;
                }
                line.extend([&next.weight, "\n"]);
                output.write_all(line.as_bytes())?;
            };
        }
    }

    /// Writes in the order of time, with one line for each run of samples with the same stack.
    pub(super) fn write_in_time(
        &self,
        mut timeline: Vec<TimedStack>,
        mut rounding: Rounding,
        output: &mut impl Write,
    ) -> io::Result<()> {
        timeline.sort_by_key(|stack| stack.order);
        let mut names = Vec::new();
        for run in timeline.chunk_by(|a, b| a.node == b.node) {
            let nodes = self.tree.ancestry(run[0].node).take_while(|&node| node != self.top);
            names.clear();
            names.extend(nodes.map(|node| self.text(node)));
            names.reverse();
            if names.is_empty() {
                names.push(Marker::NoStack.name());
            }
            let period = run.iter().fold(0, |sum: u64, stack| sum.saturating_add(stack.period));
            let weight = rounding.weigh(names[names.len() - 1], period);
            writeln!(output, "{}{} {weight}", self.prefix, names.join(";"))?;
        }
        Ok(())
    }

    fn text(&self, node: NodeId) -> &str {
        &self.texts[self.tree.label_id(node) as usize]
    }

    fn bytes(&self, next: &Pending) -> impl Iterator<Item = u8> {
        let end = if next.weight.is_empty() { ";" } else { &next.weight };
        self.text(next.node).bytes().chain(end.bytes())
    }
}
