//! Many samples in one record, a field at a time, which compresses better than a record for each.

use super::Sample;
use crate::framing::Damage;

/// Each list has one entry for each sample. The other fields of these samples are absent.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub(super) struct SampleColumns {
    /// How far each time lies past the one before it, or past 0. It wraps around.
    #[prost(sint64, repeated, tag = "1")]
    time_steps: Vec<i64>,
    #[prost(uint32, repeated, tag = "2")]
    events: Vec<u32>,
    #[prost(uint32, repeated, tag = "3")]
    threads: Vec<u32>,
    /// One more than the CPU, or 0 if that was not recorded.
    #[prost(uint32, repeated, tag = "4")]
    cpus: Vec<u32>,
    #[prost(uint64, repeated, tag = "5")]
    periods: Vec<u64>,
    #[prost(uint32, repeated, tag = "6")]
    stacks: Vec<u32>,
    #[prost(int32, repeated, tag = "7")]
    modes: Vec<i32>,
    #[prost(int32, repeated, tag = "8")]
    ends: Vec<i32>,
    #[prost(int32, repeated, tag = "9")]
    gaps: Vec<i32>,
}

/// Columns that are either being filled or being read.
#[derive(Default)]
pub(super) struct Rows {
    pub(super) columns: SampleColumns,
    next_row: usize,
    /// That of the sample last added or read.
    time_ns: u64,
}

impl Rows {
    /// For reading.
    pub(super) fn new(columns: SampleColumns) -> Result<Self, Damage> {
        let SampleColumns { time_steps, events, threads, cpus, periods, stacks, modes, ends, gaps } =
            &columns;
        let lengths = [events, threads, cpus, stacks].map(Vec::len).into_iter();
        let mut lengths = lengths.chain([modes, ends, gaps].map(Vec::len)).chain([periods.len()]);
        match lengths.all(|length| length == time_steps.len()) {
            true => Ok(Self { columns, ..Self::default() }),
            false => Err(Damage::new("the columns of some samples differ in length")),
        }
    }

    /// Whether no sample is left to read.
    pub(super) fn is_empty(&self) -> bool {
        self.next_row == self.columns.time_steps.len()
    }

    /// Adds `sample`, unless it has a field that the columns lack.
    pub(super) fn push(&mut self, sample: &Sample) -> bool {
        let &Sample { time_ns, event, thread, cpu, period, stack, mode, end, gap, .. } = sample;
        let kept = Sample {
            time_ns,
            event,
            thread,
            cpu,
            period,
            stack,
            mode,
            end,
            gap,
            ..Sample::default()
        };
        if kept != *sample || cpu == Some(u32::MAX) {
            return false;
        }
        let columns = &mut self.columns;
        columns.time_steps.push(time_ns.wrapping_sub(self.time_ns).cast_signed());
        columns.events.push(event);
        columns.threads.push(thread);
        columns.cpus.push(cpu.map_or(0, |cpu| cpu + 1));
        columns.periods.push(period);
        columns.stacks.push(stack);
        columns.modes.push(mode);
        columns.ends.push(end);
        columns.gaps.push(gap);
        self.time_ns = time_ns;
        true
    }
}

impl Iterator for Rows {
    type Item = Sample;

    #[inline]
    fn next(&mut self) -> Option<Sample> {
        let (columns, row) = (&self.columns, self.next_row);
        self.time_ns = self.time_ns.wrapping_add_signed(*columns.time_steps.get(row)?);
        self.next_row += 1;
        Some(Sample {
            time_ns: self.time_ns,
            event: columns.events[row],
            thread: columns.threads[row],
            cpu: columns.cpus[row].checked_sub(1),
            period: columns.periods[row],
            stack: columns.stacks[row],
            mode: columns.modes[row],
            end: columns.ends[row],
            gap: columns.gaps[row],
            ..Sample::default()
        })
    }
}
