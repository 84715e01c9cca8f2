//! Finds time that only changed its name between the builds.
//!
//! With debug info an inlined function keeps its frame, and nothing is to be done. Without, its
//! time passes to its caller, or comes back when it is no longer inlined. A renamed function
//! looks much the same. In each case a call is on one side only, and the time that it brings or
//! takes is made up for under the same caller. Such calls are charged to that caller.

use perfpipe_profile::{LabelId, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::matched::{Matched, Pair, add};

/// A call with fewer samples than this may be missing from a side by chance.
const LEAST_SAMPLES: f64 = 8.0;

/// A function, under the nearest of its callers that both sides have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    host: LabelId,
    function: LabelId,
}

/// The amounts of a function or a call in the mean run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amounts {
    pub(super) own: Pair,
    /// Above 0 on the sides that have it in any stack.
    pub(super) seen: Pair,
}

/// The amounts of every function.
pub(super) fn by_function(stacks: &Matched) -> FxHashMap<LabelId, Amounts> {
    sum_by(stacks, |node| stacks.tree.label_id(node))
}

/// By node, the function that its own amount is charged to. `sample` is what one sample adds to
/// the mean run of each side.
pub(super) fn owners(
    stacks: &Matched,
    functions: &FxHashMap<LabelId, Amounts>,
    sample: Pair,
) -> Vec<LabelId> {
    let tree = &stacks.tree;
    let mut hosts = vec![0; tree.node_count()];
    for node in stacks.tree.nodes() {
        let parent = tree.parent(node);
        let caller = tree.label_id(parent);
        let is_on_both = functions.get(&caller).is_some_and(|caller| !caller.seen.contains(&0.0));
        hosts[node as usize] = if is_on_both { caller } else { hosts[parent as usize] };
    }
    let call = |node: NodeId| Call { host: hosts[node as usize], function: tree.label_id(node) };
    let moved = moved_calls(sum_by(stacks, call), functions, sample);
    let owner = |call: Call| if moved.contains(&call) { call.host } else { call.function };
    (0..tree.node_count() as NodeId).map(call).map(owner).collect()
}

fn moved_calls(
    mut calls: FxHashMap<Call, Amounts>,
    functions: &FxHashMap<LabelId, Amounts>,
    sample: Pair,
) -> FxHashSet<Call> {
    calls.retain(|_, Amounts { own, seen }| {
        seen.contains(&0.0) && own[0] / sample[0] + own[1] / sample[1] >= LEAST_SAMPLES
    });
    let mut by_host: FxHashMap<LabelId, Pair> = FxHashMap::default();
    for (call, amounts) in &calls {
        add(by_host.entry(call.host).or_default(), amounts.own);
    }
    let is_made_up_for = |call: &Call| {
        let [gone, come] = by_host[&call.host];
        let growth = functions.get(&call.host).map_or(0.0, |host| host.own[1] - host.own[0]);
        let cancelled = f64::min(come + growth.max(0.0), gone + (-growth).max(0.0));
        cancelled >= gone.max(come) / 2.0
    };
    calls.into_keys().filter(is_made_up_for).collect()
}

fn sum_by<K: Eq + std::hash::Hash>(
    stacks: &Matched,
    key: impl Fn(NodeId) -> K,
) -> FxHashMap<K, Amounts> {
    let totals = stacks.totals();
    let mut sums: FxHashMap<K, Amounts> = FxHashMap::default();
    for node in stacks.tree.nodes() {
        let sum = sums.entry(key(node)).or_default();
        add(&mut sum.own, stacks.own[node as usize]);
        add(&mut sum.seen, totals[node as usize]);
    }
    sums
}
