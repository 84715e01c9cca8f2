//! Finds time that only changed its name between the builds.
//!
//! With debug info an inlined function keeps its frame, and nothing is to be done. Without, its
//! time passes to its caller, or comes back when it is no longer inlined. A renamed function
//! looks much the same. In each case a call is on one side only, and the time that it brings or
//! takes is made up for under the same caller. Such calls are charged to that caller.

use perfpipe_profile::{LabelId, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::matched::{Matched, Pair, Sides, add};

/// A call with fewer samples than this may be missing from a side by chance.
const LEAST_SAMPLES: f64 = 8.0;

/// A function, under the nearest of its callers that both sides have.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Call {
    host: LabelId,
    function: LabelId,
}

/// The amounts of a function or a call in the mean run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amounts {
    pub(super) own: Pair,
    pub(super) seen: Sides,
}

/// The amounts of every function, by its label.
pub(super) fn by_function(stacks: &Matched) -> Vec<Amounts> {
    let mut functions = vec![Amounts::default(); stacks.tree.label_count()];
    let label = |node| stacks.tree.label_id(node) as usize;
    stacks.tree.nodes().for_each(|it| functions[label(it)].seen.add(stacks.sides[it as usize]));
    stacks.own.iter().for_each(|&(node, own)| add(&mut functions[label(node)].own, own));
    functions
}

/// By node, the function that its own amount is charged to. `sample` is what one sample adds to
/// the mean run of each side.
pub(super) fn owners(stacks: &Matched, functions: &[Amounts], sample: Pair) -> Vec<LabelId> {
    let tree = &stacks.tree;
    let mut hosts = vec![0; tree.node_count()];
    for node in stacks.tree.nodes() {
        let parent = tree.parent(node);
        let caller = tree.label_id(parent);
        let is_on_both = functions[caller as usize].seen == Sides::BOTH;
        hosts[node as usize] = if is_on_both { caller } else { hosts[parent as usize] };
    }
    let call = |node: NodeId| Call { host: hosts[node as usize], function: tree.label_id(node) };
    let moved = moved_calls(one_sided_calls(stacks, call, sample), functions);
    for (node, host) in (0..).zip(&mut hosts) {
        let call = Call { host: *host, function: tree.label_id(node) };
        *host = if moved.contains(&call) { call.host } else { call.function };
    }
    hosts
}

/// Those of them that have enough samples of their own to count.
fn one_sided_calls(
    stacks: &Matched,
    call: impl Fn(NodeId) -> Call,
    sample: Pair,
) -> FxHashMap<Call, Amounts> {
    let mut by_call: Vec<_> = (0u32..).zip(&stacks.own).map(|(at, it)| (call(it.0), at)).collect();
    by_call.sort_unstable();
    let mut calls = FxHashMap::default();
    for same in by_call.chunk_by(|a, b| a.0 == b.0) {
        let mut own = Pair::default();
        same.iter().for_each(|&(_, at)| add(&mut own, stacks.own[at as usize].1));
        if own.contains(&0.0) && own[0] / sample[0] + own[1] / sample[1] >= LEAST_SAMPLES {
            calls.insert(same[0].0, Amounts { own, seen: Sides::default() });
        }
    }
    for node in stacks.tree.nodes() {
        if let Some(amounts) = calls.get_mut(&call(node)) {
            amounts.seen.add(stacks.sides[node as usize]);
        }
    }
    calls.retain(|_, amounts| amounts.seen != Sides::BOTH);
    calls
}

fn moved_calls(calls: FxHashMap<Call, Amounts>, functions: &[Amounts]) -> FxHashSet<Call> {
    let mut by_host: FxHashMap<LabelId, Pair> = FxHashMap::default();
    for (call, amounts) in &calls {
        add(by_host.entry(call.host).or_default(), amounts.own);
    }
    let is_made_up_for = |call: &Call| {
        let [gone, come] = by_host[&call.host];
        let [before, after] = functions[call.host as usize].own;
        let growth = after - before;
        let cancelled = f64::min(come + growth.max(0.0), gone + (-growth).max(0.0));
        cancelled >= gone.max(come) / 2.0
    };
    calls.into_keys().filter(is_made_up_for).collect()
}
