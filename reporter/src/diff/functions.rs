//! Gathers each function's own time in each run.

use std::collections::{BTreeMap, BTreeSet};

use perfpipe_profile::LabelId;
use rustc_hash::FxHashMap;

use super::inlining::{self, Amounts};
use super::matched::{Matched, Pair, Sides};
use super::measure::{Design, Times};
use super::runs::Run;

/// Takes the time of renamed functions that have no caller.
const NO_CALLER: &str = "[no caller]";

/// Which sides have a function in any stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Presence {
    #[default]
    Both,
    New,
    Vanished,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Function {
    pub(super) name: String,
    pub(super) presence: Presence,
    /// Its own amount in the mean run.
    pub(super) means: Pair,
    /// The functions that were inlined into it or renamed under it, whose time it includes.
    pub(super) includes: BTreeSet<String>,
    /// The function that all of its time is charged to. Its own figures are then only shown.
    pub(super) counted_in: Option<String>,
    /// Its own amount in the runs where that is not 0.
    amounts: Vec<(usize, f64)>,
}

impl Function {
    pub(super) fn times(&self, design: &Design) -> Times {
        let mut times = vec![0.0; design.quanta.len()];
        self.amounts.iter().for_each(|(run, amount)| times[*run] = *amount);
        times
    }
}

/// Every function of any stack, from the largest down.
pub(super) fn gather(
    stacks: &Matched,
    runs: impl Iterator<Item = Run>,
    design: &Design,
) -> Vec<Function> {
    let amounts = inlining::by_function(stacks);
    let quanta = design.means(&design.quanta);
    let sample = [0, 1].map(|side| quanta[side] / design.runs[side] as f64);
    let owners = inlining::owners(stacks, &amounts, sample);
    let mut functions = describe(stacks, &amounts, &owners);
    for (number, run) in runs.enumerate() {
        for (node, amount) in run.stacks() {
            let (name, owner) = (stacks.tree.label_id(node), owners[node as usize]);
            let is_also_shown = name != owner && functions[&name].counted_in.is_some();
            for name in std::iter::once(owner).chain(is_also_shown.then_some(name)) {
                let amounts = &mut functions.entry(name).or_default().amounts;
                match amounts.last_mut() {
                    Some((last, sum)) if *last == number => *sum += amount,
                    _ => amounts.push((number, amount)),
                }
            }
        }
    }
    let mut functions: Vec<_> = functions.into_values().collect();
    for function in &mut functions {
        function.means = design.means(&function.times(design));
    }
    let size = |function: &Function| function.means[0].max(function.means[1]);
    functions.sort_by(|a, b| size(b).total_cmp(&size(a)).then_with(|| a.name.cmp(&b.name)));
    functions
}

/// The functions without their times.
fn describe(
    stacks: &Matched,
    amounts: &[Amounts],
    owners: &[LabelId],
) -> FxHashMap<LabelId, Function> {
    let mut functions = FxHashMap::default();
    functions.insert(0, Function { name: NO_CALLER.to_owned(), ..Function::default() });
    let mut charges: BTreeMap<LabelId, BTreeSet<LabelId>> = BTreeMap::new();
    for (id, amounts) in (0..).zip(amounts).filter(|(_, it)| it.seen != Sides::default()) {
        let presence = match amounts.seen {
            Sides::NEW => Presence::New,
            Sides::BASE => Presence::Vanished,
            _ => Presence::Both,
        };
        let name = stacks.tree.label(id).name().to_owned();
        functions.insert(id, Function { name, presence, ..Function::default() });
    }
    for &(node, _) in &stacks.own {
        charges.entry(stacks.tree.label_id(node)).or_default().insert(owners[node as usize]);
    }
    for (id, owners) in charges {
        let name = functions[&id].name.clone();
        for owner in owners.iter().filter(|owner| **owner != id) {
            functions.entry(*owner).or_default().includes.insert(name.clone());
        }
        let host = owners.first().filter(|_| !owners.contains(&id));
        let host = host.map(|host| functions[host].name.clone());
        functions.entry(id).and_modify(|function| {
            function.counted_in = host.filter(|_| function.presence != Presence::Both);
        });
    }
    functions
}
