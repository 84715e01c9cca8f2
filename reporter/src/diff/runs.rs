//! Reads each run into a list of stacks and amounts, over one tree that all runs share.

use std::fmt;
use std::io::Read;

use perfpipe_formats::Event;
use perfpipe_profile::{
    CallTree, Edit, Filter, Label, Marker, Measure, NodeId, ReadNotes, Scan, Stacks, Summary,
};

use super::error::Error;
use super::sums::Sums;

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
    /// How long its command took, if it is the unfiltered recording of a whole command.
    pub(super) elapsed_ns: Option<u64>,
    /// How much of its amounts stands for what was lost.
    pub(super) lost: f64,
    /// How much was CPU time without a stack.
    pub(super) unsampled: f64,
}

impl Run {
    /// Each stack's own amount.
    pub(super) fn stacks(&self) -> impl Iterator<Item = (NodeId, f64)> {
        self.nodes.iter().copied().zip(self.amounts.iter().copied())
    }

    /// Follows a change of the tree. `moves` has the new node for each old one.
    pub(super) fn move_stacks(&mut self, moves: &[NodeId]) {
        self.nodes.iter_mut().for_each(|node| *node = moves[*node as usize]);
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
    /// Adds a named stream as one run.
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
        let Sums { periods, began_ns, has_whole_command, .. } = sums;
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
        let lost = measure.lost_period as f64 * measure.shown_period as f64 / kept.max(1) as f64;
        let stacks = periods.into_iter().filter(|((measure, _), _)| *measure == index);
        let stacks = stacks.map(|((_, node), period)| (node, period)).collect();
        let quantity = Quantity { event: measure.name(), unit: measure.unit.clone() };
        let elapsed_ns =
            (has_whole_command && filter.is_empty()).then_some(summary.ledger.duration_ns);
        let run =
            Run { quantum: measure.typical_period(), began_ns, elapsed_ns, lost, ..Run::default() };
        self.add(side, quantity, run, stacks).map(|()| summary)
    }

    /// Adds folded text as one run, taking its weights for numbers of samples.
    pub fn read_folded(&mut self, side: Side, input: impl Read) -> Result<ReadNotes, Error> {
        let mut folded = Stacks::default();
        let notes = folded.read(input)?;
        let nodes = self.tree.graft(folded.tree(), CallTree::ROOT, |_| Edit::Keep);
        let stacks = nodes.into_iter().zip(folded.weights().iter().copied()).collect();
        let quantity = Quantity { event: "folded stacks".into(), unit: Measure::SAMPLES.into() };
        self.add(side, quantity, Run { quantum: 1.0, ..Run::default() }, stacks).map(|()| notes)
    }

    /// What was lost is shared out over the stacks that were kept, so that loss does not pass for
    /// speed.
    fn add(
        &mut self,
        side: Side,
        quantity: Quantity,
        mut run: Run,
        mut stacks: Vec<(NodeId, f64)>,
    ) -> Result<(), Error> {
        stacks.retain(|&(node, amount)| {
            let is = |marker| self.tree.label_of(node) == Label::Marker(marker);
            if is(Marker::Lost) {
                run.lost += amount;
            } else if is(Marker::Unsampled) || is(Marker::KernelNotSampled) {
                run.unsampled += amount;
            }
            amount > 0.0 && !is(Marker::Lost)
        });
        if stacks.is_empty() {
            return Err(Error::EmptyRun);
        }
        let scale = 1.0 + run.lost / stacks.iter().map(|(_, amount)| amount).sum::<f64>();
        stacks.iter_mut().for_each(|(_, amount)| *amount *= scale);
        run.quantum *= scale;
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
