//! Writes a tree as lines, without recursion and without holding more than one line.

use std::io::{self, Write};

use perfpipe_profile::{Children, Marker, NodeId, Tree};
use rustc_hash::FxHashMap;

use super::Moment;
use super::rounding::Rounding;

/// The stacks under `top`, each after `prefix`.
pub(super) struct Lines<'a> {
    pub(super) tree: &'a Tree,
    pub(super) top: NodeId,
    pub(super) prefix: &'a str,
}

/// The line that ends at a node, or all the lines that go through it.
struct Task {
    node: NodeId,
    /// How much of the line comes before the node's name.
    start: usize,
    /// What follows the name: a space and the weight, or if empty the `;` before a callee.
    weight: String,
}

impl Lines<'_> {
    /// Writes in the order of the lines' bytes. No name holds a `;`, so the lines through one node
    /// stay together, and it is enough to sort each node's tasks.
    pub(super) fn write_sorted(
        &self,
        sums: &FxHashMap<NodeId, u64>,
        mut rounding: Rounding,
        output: &mut impl Write,
    ) -> io::Result<()> {
        let children = Children::new(self.tree);
        let mut line = self.prefix.to_owned();
        if let Some(&period) = sums.get(&self.top) {
            let name = Marker::NoStack.name();
            writeln!(output, "{line}{name} {}", rounding.weigh(name, period))?;
        }
        let (mut tasks, mut callees, mut parent) = (Vec::new(), Vec::new(), self.top);
        loop {
            let (first, start) = (tasks.len(), line.len());
            // Remainders are carried in the order of names, whatever the order of the input.
            callees.extend(children.of(parent));
            callees.sort_unstable_by_key(|node| std::cmp::Reverse(self.tree.name(*node)));
            for node in callees.drain(..) {
                if let Some(&period) = sums.get(&node) {
                    let weight = rounding.weigh(self.tree.name(node), period);
                    tasks.push(Task { node, start, weight: format!(" {weight}") });
                }
                if children.of(node).next().is_some() {
                    tasks.push(Task { node, start, weight: String::new() });
                }
            }
            tasks[first..].sort_unstable_by(|a, b| self.bytes(b).cmp(self.bytes(a)));
            parent = loop {
                let Some(task) = tasks.pop() else { return Ok(()) };
                line.truncate(task.start);
                line.push_str(self.tree.name(task.node));
                if task.weight.is_empty() {
                    line.push(';');
                    break task.node;
                }
                line.extend([&task.weight, "\n"]);
                output.write_all(line.as_bytes())?;
            };
        }
    }

    /// Writes in the order of time, with one line for each run of samples with the same stack.
    pub(super) fn write_in_time(
        &self,
        mut moments: Vec<Moment<NodeId>>,
        mut rounding: Rounding,
        output: &mut impl Write,
    ) -> io::Result<()> {
        moments.sort_by_key(|moment| moment.order);
        let mut names = Vec::new();
        for run in moments.chunk_by(|a, b| a.stack == b.stack) {
            let nodes = self.tree.ancestry(run[0].stack).take_while(|&node| node != self.top);
            names.clear();
            names.extend(nodes.map(|node| self.tree.name(node)));
            names.reverse();
            if names.is_empty() {
                names.push(Marker::NoStack.name());
            }
            let period = run.iter().fold(0, |sum: u64, moment| sum.saturating_add(moment.period));
            let weight = rounding.weigh(names[names.len() - 1], period);
            writeln!(output, "{}{} {weight}", self.prefix, names.join(";"))?;
        }
        Ok(())
    }

    fn bytes(&self, task: &Task) -> impl Iterator<Item = u8> {
        let end = if task.weight.is_empty() { ";" } else { &task.weight };
        self.tree.name(task.node).bytes().chain(end.bytes())
    }
}
