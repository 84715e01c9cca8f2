//! Reads each run into a list of stacks and amounts, over one tree that all runs share.

use std::fmt;
use std::io::{self, Read};

use perfpipe_formats::Event;
use perfpipe_formats::named::{Item, Tables};
use perfpipe_profile::{
    CallTree, Edit, Filter, Hit, Marker, Measure, NodeId, ReadNotes, Scan, Stacks, Summary, Visitor,
};
use rustc_hash::FxHashMap;

use super::Error;

/// One of the two things that are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The code as it was.
    Base,
    /// The code with the change.
    New,
}

/// What the amounts of a run count.
#[derive(Clone, Debug, Default)]
pub(super) struct Quantity {
    pub(super) event: String,
    pub(super) unit: String,
}

impl Quantity {
    pub(super) fn is_time(&self) -> bool {
        self.unit == Event::NANOSECONDS
    }

    /// Two clocks measure the same; two kinds of hit do not.
    fn matches(&self, other: &Self) -> bool {
        self.unit == other.unit && (self.unit != Event::EVENTS || self.event == other.event)
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.event, self.unit)
    }
}

#[derive(Default)]
pub(super) struct Run {
    nodes: Vec<NodeId>,
    amounts: Vec<f64>,
    /// The amount that one sample stands for.
    pub(super) quantum: f64,
    /// When it began, in nanoseconds since 1970; 0 if unknown.
    pub(super) began_ns: u64,
}

impl Run {
    /// Each stack's own amount.
    pub(super) fn stacks(&self) -> impl Iterator<Item = (NodeId, f64)> {
        self.nodes.iter().copied().zip(self.amounts.iter().copied())
    }
}

/// The runs of both sides.
#[derive(Default)]
pub struct Runs {
    pub(super) tree: CallTree,
    pub(super) sides: [Vec<Run>; 2],
    pub(super) quantity: Option<Quantity>,
}

impl Runs {
    /// Adds a named stream as one run. Lost samples are shared out over the stacks that were kept,
    /// so that loss does not pass for speed.
    pub fn read_named(
        &mut self,
        side: Side,
        input: impl Read,
        filter: &Filter,
    ) -> Result<Summary, Error> {
        let mut scan = Scan::new(filter);
        let mut sums = Sums::new(&mut self.tree);
        scan.read(input, &mut sums)?;
        let summary = scan.finish();
        let Sums { resolved, began_ns, .. } = sums;
        self.tree.drop_caches();
        let Some(index) =
            summary.main_measure().filter(|&index| summary.measures[index].shown_period > 0)
        else {
            return Err(summary
                .unmatched
                .into_iter()
                .next()
                .map_or(Error::EmptyRun, Error::Filter));
        };
        let measure = &summary.measures[index];
        // A loss has a time, and nothing else that a filter could judge.
        let is_by_time = filter.time.is_some() && !filter.looks_into_samples();
        let kept = if is_by_time { measure.shown_period } else { measure.period };
        let scale = 1.0 + measure.lost_period as f64 / kept.max(1) as f64;
        let stacks: Vec<_> = (resolved.into_iter())
            .filter(|((measure, _), _)| *measure == index)
            .map(|((_, node), period)| (node, period * scale))
            .collect();
        let quantity = Quantity { event: measure.name(), unit: measure.unit.clone() };
        let run = Run { quantum: measure.typical_period() * scale, began_ns, ..Run::default() };
        self.add(side, quantity, run, stacks).map(|()| summary)
    }

    /// Adds folded text as one run, taking its weights for numbers of samples.
    pub fn read_folded(&mut self, side: Side, input: impl Read) -> Result<ReadNotes, Error> {
        let mut folded = Stacks::default();
        let notes = folded.read(input)?;
        let nodes = self.tree.graft(folded.tree(), CallTree::ROOT, |_| Edit::Keep);
        let weights = || nodes.iter().copied().zip(folded.weights().iter().copied());
        let is_lost = |node: NodeId| self.tree.name(node) == Marker::Lost.name();
        let kept: f64 = weights().filter(|(node, _)| !is_lost(*node)).map(|(_, own)| own).sum();
        let scale = folded.total() / kept;
        let stacks = weights().filter(|(node, _)| !is_lost(*node));
        let stacks = stacks.map(|(node, own)| (node, own * scale)).collect();
        let quantity = Quantity { event: "folded stacks".into(), unit: Measure::SAMPLES.into() };
        self.add(side, quantity, Run { quantum: scale, ..Run::default() }, stacks).map(|()| notes)
    }

    fn add(
        &mut self,
        side: Side,
        quantity: Quantity,
        mut run: Run,
        mut stacks: Vec<(NodeId, f64)>,
    ) -> Result<(), Error> {
        stacks.retain(|(_, amount)| *amount > 0.0);
        if stacks.is_empty() {
            return Err(Error::EmptyRun);
        }
        let known = self.quantity.get_or_insert_with(|| quantity.clone());
        if !known.matches(&quantity) {
            return Err(Error::Mismatch(quantity.to_string(), known.to_string()));
        }
        (run.nodes, run.amounts) = stacks.into_iter().unzip();
        self.sides[side as usize].push(run);
        Ok(())
    }

    /// Puts each side in the order in which it was recorded, and says how the two lie in time.
    pub(super) fn schedule(&mut self) -> Schedule {
        self.sides.iter_mut().for_each(|side| side.sort_by_key(|run| run.began_ns));
        let [base, new] = self
            .sides
            .each_ref()
            .map(|side| -> Vec<_> { side.iter().map(|run| run.began_ns).collect() });
        let pairs: Vec<_> = base.iter().zip(&new).map(|(a, b)| (a.min(b), a.max(b))).collect();
        if pairs.len() < 2 || base[0].min(new[0]) == 0 {
            Schedule::Unknown
        } else if base.len() == new.len() && pairs.windows(2).all(|two| two[0].1 < two[1].0) {
            Schedule::InTurns
        } else if base.last() < new.first() || new.last() < base.first() {
            Schedule::OneSideFirst
        } else {
            Schedule::Unknown
        }
    }
}

/// The order in which the runs were recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Schedule {
    InTurns,
    OneSideFirst,
    Unknown,
}

/// Adds up one run's periods by measure and stack.
struct Sums<'a> {
    tree: &'a mut CallTree,
    resolved: FxHashMap<(usize, NodeId), f64>,
    began_ns: u64,
}

impl<'a> Sums<'a> {
    fn new(tree: &'a mut CallTree) -> Self {
        Self { tree, resolved: FxHashMap::default(), began_ns: 0 }
    }
}

impl Visitor for Sums<'_> {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        let node = self.tree.add(CallTree::ROOT, hit.stack, tables);
        *self.resolved.entry((hit.measure, node)).or_default() += hit.period as f64;
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, _: bool, tables: &Tables) -> io::Result<()> {
        if let (Item::Start, 0) = (item, self.began_ns) {
            self.began_ns = tables.header().wall_start_ns;
        }
        Ok(())
    }
}
