//! Turns stacks upside down. Reversed stacks share few frames, so their whole tree is about as
//! large as their text. Only its widest nodes are made here.

use std::collections::BinaryHeap;
use std::ops::Range;

use crate::{CallTree, NodeId, Stacks};

/// Stacks that go on with the same function, from a node of the reversed tree.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Branch {
    /// Weights are not negative, so their bits have their order.
    weight_bits: u64,
    parent: NodeId,
    /// Where its stacks are among the cursors.
    start: u32,
    end: u32,
}

struct Reversal<'a> {
    forward: &'a CallTree,
    /// The next frame of each stack, and the stack's weight.
    cursors: Vec<(NodeId, f64)>,
    branches: BinaryHeap<Branch>,
    reversed: Stacks,
}

impl Stacks {
    /// The stacks with their innermost frames first. The result has the `least_nodes` widest nodes,
    /// all that have `least_share` of the weight, and one more. The weight of the others is their
    /// callers'.
    pub fn reversed(&self, least_nodes: usize, least_share: f64) -> Self {
        let (cursors, least) = (self.entries(), least_share * self.total());
        let (all, reversed) = (0..cursors.len() as u32, Self::default());
        let mut work =
            Reversal { forward: self.tree(), cursors, branches: BinaryHeap::new(), reversed };
        work.divide(CallTree::ROOT, all);
        let mut has_enough = false;
        while let Some(Branch { weight_bits, parent, start, end }) = work.branches.pop() {
            let weight = f64::from_bits(weight_bits);
            if has_enough {
                work.reversed.add_weight(parent, weight);
                continue;
            }
            let cursors = &mut work.cursors[start as usize..end as usize];
            let node = work.reversed.child(parent, self.tree().name(cursors[0].0));
            cursors.iter_mut().for_each(|(next, _)| *next = self.tree().parent(*next));
            work.divide(node, start..end);
            has_enough = work.reversed.tree().node_count() >= least_nodes && weight < least;
        }
        work.reversed
    }
}

impl Reversal<'_> {
    /// Sorts the stacks that have come to `parent` into those that end there, and its branches.
    fn divide(&mut self, parent: NodeId, Range { mut start, end }: Range<u32>) {
        let label = |cursor: &(NodeId, f64)| self.forward.label_id(cursor.0);
        let cursors = &mut self.cursors[start as usize..end as usize];
        cursors.sort_by_cached_key(label);
        for same in cursors.chunk_by(|a, b| label(a) == label(b)) {
            let weight: f64 = same.iter().map(|(_, weight)| weight).sum();
            let end = start + same.len() as u32;
            match same[0].0 {
                CallTree::ROOT => self.reversed.add_weight(parent, weight),
                _ => {
                    self.branches.push(Branch { weight_bits: weight.to_bits(), parent, start, end })
                }
            }
            start = end;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(stacks: &Stacks) -> Vec<(String, f64)> {
        let mut lines: Vec<_> = stacks
            .entries()
            .into_iter()
            .map(|(node, weight)| (stacks.names(node).join(";"), weight))
            .collect();
        lines.sort_by(|a, b| a.0.cmp(&b.0));
        lines
    }

    #[test]
    fn narrow_frames_are_left_to_their_callers_only_past_both_limits() {
        let mut stacks = Stacks::default();
        stacks.read(&b"a;b;c 8\ne;d;b;c 1\nb;c 2\nc;a 4\n"[..]).unwrap();
        let whole = lines(&stacks.rewritten(|names| names.reverse()));
        assert_eq!(lines(&stacks.reversed(100, 1.0)), whole);
        assert_eq!(lines(&stacks.reversed(1, 0.05)), whole);
        let cut = [
            ("a;c".into(), 4.0),
            ("c;b".into(), 2.0),
            ("c;b;a".into(), 8.0),
            ("c;b;d".into(), 1.0),
        ];
        assert_eq!(lines(&stacks.reversed(1, 0.1)), cut);
    }
}
