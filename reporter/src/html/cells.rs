//! Weights by thread, event, stack and time, within bounds that hold however long the recording.
//!
//! When they are reached, time gets coarser first, and then rare stacks lose their inner frames.
//! No weight is ever dropped.

use std::ops::Range;

use perfpipe_formats::named::State;
use perfpipe_profile::{CallTree, Detail, Edit, NodeId};
use rustc_hash::FxHashMap;

const FINEST_BIN_NS: i128 = 1_000_000;
const MOST_BINS: i64 = 512;
/// Rare stacks are given up rather than going below this many bins.
const FEWEST_BINS: i64 = 32;
const MOST_LANES: usize = 4096;

const RARE_STACKS: &str = "[rare stacks]";
const OTHER_THREADS: &str = "[other threads]";

/// How much a page may hold.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) cells: usize,
    pub(super) nodes: usize,
    pub(super) name_bytes: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { cells: 900_000, nodes: 4_000_000, name_bytes: 24 << 20 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Thread {
    pub(super) name: String,
    pub(super) tid: u32,
    pub(super) host: String,
}

/// One stack during one bin of time, in a lane: one measure of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Cell {
    pub(super) lane: u32,
    pub(super) node: NodeId,
    pub(super) bin: i64,
    /// Its place in `STATES` of `page/time-sums.js`.
    pub(super) state: u8,
}

pub(super) struct Profile {
    pub(super) tree: CallTree,
    pub(super) cells: FxHashMap<Cell, f64>,
    pub(super) lanes: FxHashMap<(usize, Thread), u32>,
    /// The bins in use.
    pub(super) bins: Range<i64>,
    /// Some stacks have lost their inner frames.
    pub(super) is_pruned: bool,
    pub(super) bounds: Bounds,
    /// How often the bins have doubled in length.
    doublings: u32,
}

impl Default for Profile {
    fn default() -> Self {
        let (cells, lanes, bins, bounds) = Default::default();
        let tree = CallTree::new(Detail::FUNCTION);
        Self { tree, cells, lanes, bins, is_pruned: false, bounds, doublings: 0 }
    }
}

impl Profile {
    pub(super) fn bin_ns(&self) -> i128 {
        FINEST_BIN_NS << self.doublings
    }

    pub(super) fn lane(&mut self, measure: usize, thread: Thread) -> u32 {
        let (mut key, next) = ((measure, thread), self.lanes.len());
        if next >= MOST_LANES && !self.lanes.contains_key(&key) {
            key.1 = Thread { name: OTHER_THREADS.to_owned(), ..Thread::default() };
        }
        *self.lanes.entry(key).or_insert(next as u32)
    }

    /// Spreads `weight` evenly over `time`, or puts it at the start of an empty one.
    pub(super) fn add(
        &mut self,
        lane: u32,
        node: NodeId,
        state: State,
        time: Range<i128>,
        weight: f64,
    ) {
        let state = match state {
            State::Cpu => 0,
            State::Runnable => 1,
            State::Blocked => 2,
            State::OffCpu => 3,
        };
        let time = time.start..time.end.max(time.start + 1);
        for bin in self.make_room(&time) {
            let start = i128::from(bin) * self.bin_ns();
            let overlap = time.end.min(start + self.bin_ns()) - time.start.max(start);
            let part = overlap as f64 / (time.end - time.start) as f64;
            *self.cells.entry(Cell { lane, node, bin, state }).or_default() += weight * part;
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.load() > 1.0
    }

    /// Gets well under the bounds. Nodes may get other numbers.
    pub(super) fn shrink(&mut self) {
        while self.load() > 0.75 {
            let has_many_cells = self.cells.len() > self.bounds.cells / 4 * 3;
            if has_many_cells && self.bins.end - self.bins.start >= 2 * FEWEST_BINS {
                self.coarsen();
            } else if self.tree.node_count() > 2 {
                self.prune();
            } else {
                // Only thousands of events get here, and each needs its cells.
                self.bounds.cells = 2 * self.cells.len();
                return;
            }
        }
    }

    /// How much of the tightest bound is used.
    fn load(&self) -> f64 {
        let Bounds { cells, nodes, name_bytes } = self.bounds;
        let used = [self.cells.len(), self.tree.node_count(), self.tree.name_bytes()];
        let loads = used.into_iter().zip([cells, nodes, name_bytes]);
        loads.map(|(used, bound)| used as f64 / bound as f64).fold(0.0, f64::max)
    }

    /// The bins of `time`, once they and those in use are few enough.
    fn make_room(&mut self, time: &Range<i128>) -> Range<i64> {
        loop {
            let bin = |ns: i128| ns.div_euclid(self.bin_ns()) as i64;
            let own = bin(time.start)..bin(time.end - 1) + 1;
            let all = match self.bins.is_empty() {
                true => own.clone(),
                false => own.start.min(self.bins.start)..own.end.max(self.bins.end),
            };
            if all.end - all.start <= MOST_BINS {
                self.bins = all;
                return own;
            }
            self.coarsen();
        }
    }

    fn coarsen(&mut self) {
        self.doublings += 1;
        self.bins = self.bins.start >> 1..(self.bins.end + 1) >> 1;
        self.move_cells(|cell| Cell { bin: cell.bin >> 1, ..cell });
    }

    /// Keeps the heaviest third of the nodes. The others become one marker under each caller.
    fn prune(&mut self) {
        let shares = self.shares();
        let mut ranked = shares.clone();
        let (_, &mut least, _) =
            ranked.select_nth_unstable_by(shares.len() * 2 / 3, f32::total_cmp);
        let mut edits = vec![Edit::Keep];
        for node in self.tree.nodes() {
            edits.push(match edits[self.tree.parent(node) as usize] {
                Edit::Keep if shares[node as usize] > least => Edit::Keep,
                Edit::Keep => Edit::Rename(RARE_STACKS),
                Edit::Rename(_) | Edit::Skip => Edit::Skip,
            });
        }
        let moves = self.tree.rebuild(|node, _| edits[node as usize]);
        self.is_pruned = true;
        self.move_cells(|cell| Cell { node: moves[cell.node as usize], ..cell });
    }

    /// By node, its share with all that it calls, added up over the measures.
    pub(super) fn shares(&self) -> Vec<f32> {
        let mut measures = vec![0; self.lanes.len()];
        self.lanes.iter().for_each(|((measure, _), lane)| measures[*lane as usize] = *measure);
        let mut totals: FxHashMap<usize, f64> = FxHashMap::default();
        for (cell, weight) in &self.cells {
            *totals.entry(measures[cell.lane as usize]).or_default() += weight;
        }
        let mut shares = vec![0.0; self.tree.node_count()];
        for (cell, weight) in &self.cells {
            let total = totals[&measures[cell.lane as usize]];
            shares[cell.node as usize] += (weight / total.max(1.0)) as f32;
        }
        self.tree.totals(shares, |sum, share| *sum += share)
    }

    fn move_cells(&mut self, place: impl Fn(Cell) -> Cell) {
        for (cell, weight) in std::mem::take(&mut self.cells) {
            *self.cells.entry(place(cell)).or_default() += weight;
        }
    }
}
