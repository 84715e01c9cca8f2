//! Stacks of names with weights: folded text in memory.

use std::io::Read;

use perfpipe_formats::folded::Reader;
use perfpipe_formats::lines::LineError;

use crate::{CallTree, Marker, NodeId};

/// A tree of stacks, and the weight of each.
#[derive(Clone, Debug)]
pub struct Stacks {
    tree: CallTree,
    weights: Vec<f64>,
    /// Each run of one stack, if the order is kept.
    runs: Option<Vec<(NodeId, f64)>>,
    last: LastLine,
}

/// Sorted lines share most of their frames, which then need no looking up.
#[derive(Clone, Debug, Default)]
struct LastLine {
    text: String,
    /// Where each frame ends in the text, and its node.
    frames: Vec<(usize, NodeId)>,
}

/// What the reading of folded text found besides stacks.
#[derive(Clone, Debug, Default)]
pub struct ReadNotes {
    /// The text says that it comes from input that was cut off.
    pub is_cut: bool,
    /// How doubtful lines were read.
    pub remarks: Vec<String>,
}

impl Default for Stacks {
    fn default() -> Self {
        Self {
            tree: CallTree::default(),
            weights: vec![0.0],
            runs: None,
            last: LastLine::default(),
        }
    }
}

impl Stacks {
    /// Stacks that remember the order of their additions, and are drawn in it, as a flame chart.
    pub fn in_order() -> Self {
        Self { runs: Some(Vec::new()), ..Self::default() }
    }

    /// Adds to the weight of the stack with these frames, outermost first.
    pub fn add(&mut self, frames: impl IntoIterator<Item = impl AsRef<str>>, weight: f64) {
        let descend = |node, name: _| self.tree.child_named(node, AsRef::as_ref(&name));
        let node = frames.into_iter().fold(CallTree::ROOT, descend);
        self.add_at(node, weight);
    }

    /// Adds all of some folded text.
    pub fn read(&mut self, input: impl Read) -> Result<ReadNotes, LineError> {
        read_lines(Reader::new(input), self, None)
    }

    /// Adds all of some text with two weights: the first to `base`, and the second to `new`.
    pub fn read_differential(
        input: impl Read,
        base: &mut Self,
        new: &mut Self,
    ) -> Result<ReadNotes, LineError> {
        read_lines(Reader::differential(input), new, Some(base))
    }

    /// The stacks.
    pub fn tree(&self) -> &CallTree {
        &self.tree
    }

    /// The weight of the stack that ends at each node, without those of its callees.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The sum of the weights.
    pub fn total(&self) -> f64 {
        self.weights.iter().sum()
    }

    /// Each run of one stack with its weight, if the order is kept.
    pub fn runs(&self) -> Option<&[(NodeId, f64)]> {
        self.runs.as_deref()
    }

    /// The stacks that have weight, in their order if that is kept.
    pub fn entries(&self) -> Vec<(NodeId, f64)> {
        let all = || (0..).zip(self.weights.iter().copied()).filter(|(_, weight)| *weight > 0.0);
        self.runs.clone().unwrap_or_else(|| all().collect())
    }

    /// A node's frames, outermost first.
    pub fn names(&self, node: NodeId) -> Vec<&str> {
        let mut names: Vec<_> = self.tree.ancestry(node).map(|node| self.tree.name(node)).collect();
        names.reverse();
        names
    }

    /// The stacks after `change`, which drops one by emptying it.
    pub fn rewritten(&self, mut change: impl FnMut(&mut Vec<&str>)) -> Self {
        let mut rewritten = if self.runs.is_some() { Self::in_order() } else { Self::default() };
        for (node, weight) in self.entries() {
            let mut names = self.names(node);
            change(&mut names);
            if !names.is_empty() {
                rewritten.add(names, weight);
            }
        }
        rewritten
    }

    /// The node for `name` under `parent`.
    pub(crate) fn child(&mut self, parent: NodeId, name: &str) -> NodeId {
        let node = self.tree.child_named(parent, name);
        self.weights.resize(self.tree.node_count(), 0.0);
        node
    }

    pub(crate) fn add_weight(&mut self, node: NodeId, weight: f64) {
        self.weights[node as usize] += weight;
    }

    fn add_line(&mut self, text: &str, weight: f64) {
        let LastLine { text: last, frames } = &mut self.last;
        let shared = common_prefix(last.as_bytes(), text.as_bytes());
        frames.truncate(frames.partition_point(|&(end, _)| end < shared));
        let (mut start, mut node) =
            frames.last().map_or((0, CallTree::ROOT), |&(end, n)| (end + 1, n));
        for name in text[start..].split(';').filter(|_| !text.is_empty()) {
            node = self.tree.child_named(node, name);
            frames.push((start + name.len(), node));
            start += name.len() + 1;
        }
        text.clone_into(last);
        self.add_at(node, weight);
    }

    fn add_at(&mut self, mut node: NodeId, weight: f64) {
        if node == CallTree::ROOT {
            node = self.tree.child_marked(node, Marker::NoStack);
        }
        self.weights.resize(self.tree.node_count(), 0.0);
        self.weights[node as usize] += weight;
        if let Some(runs) = self.runs.as_mut().filter(|_| weight > 0.0) {
            match runs.last_mut() {
                Some((last, sum)) if *last == node => *sum += weight,
                _ => runs.push((node, weight)),
            }
        }
    }
}

fn read_lines(
    reader: std::io::Result<Reader<'_>>,
    new: &mut Stacks,
    mut base: Option<&mut Stacks>,
) -> Result<ReadNotes, LineError> {
    let mut reader = reader.map_err(|error| LineError { line: 1, cause: error.to_string() })?;
    while let Some(entry) = reader.read()? {
        new.add_line(entry.stack, entry.weight);
        if let Some(base) = &mut base {
            base.add_line(entry.stack, entry.base_weight);
        }
    }
    Ok(ReadNotes { is_cut: reader.is_cut(), remarks: reader.remarks() })
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    const STRIDE: usize = 64;
    let chunks = a.as_chunks::<STRIDE>().0.iter().zip(b.as_chunks::<STRIDE>().0);
    let start = STRIDE * chunks.take_while(|(a, b)| a == b).count();
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn reusing_the_last_line_changes_no_stack(
            lines in prop::collection::vec("(a{70};)?[ab;é]{0,6}b", 1..12),
        ) {
            let mut stacks = Stacks::in_order();
            stacks.read((lines.join(" 1\n") + " 1").as_bytes()).unwrap();
            let read = stacks.entries().into_iter().flat_map(|(node, weight)| {
                std::iter::repeat_n(stacks.names(node).join(";"), weight as usize)
            });
            prop_assert_eq!(read.collect::<Vec<_>>(), lines);
        }
    }
}
