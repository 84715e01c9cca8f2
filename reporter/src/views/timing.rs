//! The figures of a kind of call: how many, how many failed, and how long they took.

use perfpipe_formats::Field;
use perfpipe_formats::named::Sample;
use perfpipe_formats::text::counted;
use perfpipe_profile::Summary;

use crate::table::{Cell, Column, Table};

/// Each doubling of a duration has 2 to this power of buckets, so that the middle of a bucket is
/// within 1% of anything in it.
const BUCKET_BITS: u32 = 6;

/// Durations, in memory that does not grow with their number.
#[derive(Clone, Debug, Default)]
pub(super) struct Durations {
    count: u64,
    total: u64,
    least: u64,
    most: u64,
    /// The lower bound and the count of each bucket in use, in order.
    buckets: Vec<(u64, u64)>,
}

/// How many low bits make no difference to the bucket of `ns`.
fn spare_bits(ns: u64) -> u32 {
    ns.max(1).ilog2().saturating_sub(BUCKET_BITS)
}

impl Durations {
    pub(super) fn add(&mut self, ns: u64) {
        self.least = if self.count == 0 { ns } else { self.least.min(ns) };
        self.most = self.most.max(ns);
        self.total = self.total.saturating_add(ns);
        self.count += 1;
        self.add_to_bucket(ns >> spare_bits(ns) << spare_bits(ns), 1);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.least = if self.count == 0 { other.least } else { self.least.min(other.least) };
        self.most = self.most.max(other.most);
        self.total = self.total.saturating_add(other.total);
        self.count += other.count;
        other.buckets.iter().for_each(|&(bound, count)| self.add_to_bucket(bound, count));
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    fn add_to_bucket(&mut self, bound: u64, count: u64) {
        match self.buckets.binary_search_by_key(&bound, |(bound, _)| *bound) {
            Ok(index) => self.buckets[index].1 += count,
            Err(index) => self.buckets.insert(index, (bound, count)),
        }
    }

    pub(super) fn total(&self) -> u64 {
        self.total
    }

    /// The least duration that `percent` of them do not exceed.
    pub(super) fn percentile(&self, percent: u64) -> u64 {
        let (rank, mut seen) = ((self.count * percent).div_ceil(100), 0);
        let reaches = |(_, count): &&(u64, u64)| {
            seen += count;
            seen >= rank
        };
        let bound = self.buckets.iter().find(reaches).map_or(0, |(bound, _)| *bound);
        (bound + (1 << spare_bits(bound) >> 1)).clamp(self.least, self.most)
    }
}

/// The calls of one kind. Those whose start was not seen have no duration.
#[derive(Clone, Debug, Default)]
pub(super) struct Timing {
    pub(super) calls: u64,
    /// `None` if no result was seen.
    errors: Option<u64>,
    pub(super) durations: Durations,
}

impl Timing {
    /// Counts `calls` calls that gave `result`. The kernel's errors are -4095 to -1.
    pub(super) fn count(&mut self, calls: u64, result: Option<i64>) {
        self.calls = self.calls.saturating_add(calls);
        if let Some(result) = result {
            let errors = if (-4095..0).contains(&result) { calls } else { 0 };
            self.errors = Some(self.errors.unwrap_or(0).saturating_add(errors));
        }
    }

    /// The columns of counts, which come before those of durations.
    pub(super) fn count_columns() -> [Column; 2] {
        [Column::new("calls", "Calls"), Column::new("errors", "Errors")]
    }

    pub(super) fn count_cells(&self) -> [Cell; 2] {
        [Cell::Count(self.calls), self.errors.map(Cell::Count).into()]
    }

    /// A sum of durations, which people do not see if none was measured.
    pub(super) fn total_cell(&self, ns: u64) -> Cell {
        if self.durations.count > 0 { Cell::Duration(ns) } else { Cell::Duration(0).shown_as("-") }
    }

    /// The columns that say how durations are spread.
    pub(super) fn spread_columns() -> [Column; 6] {
        [
            Column::new("min_ns", "Min").spare(),
            Column::new("mean_ns", "Mean"),
            Column::new("p50_ns", "Median").spare(),
            Column::new("p90_ns", "90%").spare(),
            Column::new("p99_ns", "99%").optional(),
            Column::new("max_ns", "Max"),
        ]
    }

    pub(super) fn spread_cells(&self) -> [Cell; 6] {
        let Durations { count, total, least, most, .. } = self.durations;
        let Some(mean) = total.checked_div(count) else { return [const { Cell::Empty }; 6] };
        let [p50, p90, p99] = [50, 90, 99].map(|percent| self.durations.percentile(percent));
        [least, mean, p50, p90, p99, most].map(Cell::Duration)
    }
}

/// A field's value in `sample`, as the 64 bits of a register.
pub(super) fn integer(field: Option<&Field>, sample: &Sample) -> Option<i64> {
    field?.read(&sample.fields)?.as_integer().map(|number| number as i64)
}

/// Says so if counts that are normally exact are not.
pub(super) fn note_inexactness(is_sampled: bool, summary: &Summary, table: &mut Table) {
    table.field("exact", !is_sampled && summary.ledger.lost == 0);
    if is_sampled {
        table.below("Counts are estimates: hits were sampled. Record without -F and -c for all.");
    }
    if summary.ledger.lost > 0 {
        let lost = counted(summary.ledger.lost, "lost sample");
        table.below(format!("Counts are too low, with {lost}: `preport summary` has the cure."));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_a_percent() {
        let mut durations = Durations::default();
        (1..=10_000).for_each(|n| durations.add(n * 1_000));
        for percent in [50, 90, 99] {
            let truth = percent * 100_000;
            assert!(durations.percentile(percent).abs_diff(truth) <= truth / 100, "{percent}");
        }
        assert!(durations.buckets.len() < 700);
    }

    #[test]
    fn extreme_durations_stay_in_range() {
        let mut durations = Durations::default();
        [0, u64::MAX, u64::MAX].into_iter().for_each(|ns| durations.add(ns));
        assert_eq!((durations.percentile(1), durations.total()), (0, u64::MAX));
        assert!(durations.percentile(99) > u64::MAX / 100 * 99);
    }
}
