//! Takes records in time order through the filter, the gap finder and the embedder, to the stream.

use std::collections::VecDeque;
use std::io::{self, Write};

use perfpipe_formats::kernel::{Deltas, Parsed};
use perfpipe_formats::raw::Record;
use perfpipe_formats::{End, Header, Total, named};

use super::RecordFilter;
use super::output::Output;
use super::ring_queue::FULL_RING;
use super::tally::EventTally;
use crate::embed::Embedder;
use crate::record::gaps::GapFinder;
use crate::runtimes::PausedSamples;

/// What stands between the sorter and the stream.
pub(crate) struct Stages {
    pub(crate) filter: RecordFilter,
    pub(crate) gap_finder: Option<GapFinder>,
    /// Context switches go on to the stream.
    pub(crate) keeps_switches: bool,
    pub(crate) embedder: Embedder,
    /// Present if threads are stopped for their samples.
    pub(crate) paused: Option<PausedSamples>,
}

/// A stream that is being written.
pub(super) struct Stream<'a, W> {
    stages: Stages,
    deltas: Deltas,
    output: Output<'a, W>,
    /// Records that come from no ring, with the time that they belong at.
    scheduled: VecDeque<(u64, Vec<Record>)>,
    start_ns: u64,
    latest_ns: u64,
    pub(super) tallies: Vec<EventTally>,
}

impl<'a, W: Write> Stream<'a, W> {
    pub(super) fn new(
        stages: Stages,
        header: &Header,
        at_start: Vec<Record>,
        output: Output<'a, W>,
    ) -> Self {
        Self {
            stages,
            deltas: Deltas::default(),
            output,
            scheduled: [(header.start_ns, at_start)].into(),
            start_ns: header.start_ns,
            latest_ns: header.start_ns,
            tallies: vec![EventTally::default(); header.events.len()],
        }
    }

    /// Keeps `records` for `time_ns`, which is no earlier than that of the last call.
    pub(super) fn schedule(&mut self, time_ns: u64, records: Vec<Record>) {
        self.scheduled.push_back((time_ns, records));
    }

    /// Says that all records from before `time_ns` have been taken.
    pub(super) fn reach(&mut self, time_ns: u64) -> io::Result<()> {
        while let Some((due_ns, records)) =
            self.scheduled.pop_front_if(|(due_ns, _)| *due_ns <= time_ns)
        {
            self.latest_ns = self.latest_ns.max(due_ns);
            records.into_iter().try_for_each(|record| self.write(record, None))?;
        }
        while let Some(sample) = self.stages.paused.as_mut().and_then(|it| it.next_until(time_ns)) {
            if sample.time_ns >= self.start_ns {
                self.write(Record::Sample(sample), None)?;
            }
        }
        self.find_gaps(|finder| finder.reach(time_ns))
    }

    /// Takes the next record from the rings of `cpu`.
    pub(super) fn take(&mut self, mut parsed: Parsed, cpu: u32) -> io::Result<()> {
        self.reach(parsed.time_ns)?;
        if !self.stages.filter.keeps(&mut parsed, cpu) {
            return Ok(());
        }
        if self.stages.paused.as_mut().is_some_and(|paused| paused.replaces(&parsed.record)) {
            return Ok(());
        }
        if let Some(name) = self.stages.filter.introduction(&parsed.record) {
            self.write(name, None)?;
        }
        let record = self.deltas.apply(parsed);
        let (before, after) = self.stages.embedder.arguments_around(&record);
        before.into_iter().try_for_each(|arguments| self.write(arguments, None))?;
        self.write(record, Some(cpu))?;
        after.map_or(Ok(()), |arguments| self.write(arguments, None))
    }

    pub(super) fn write(&mut self, mut record: Record, cpu: Option<u32>) -> io::Result<()> {
        let events = self.tallies.len();
        match &mut record {
            // Whoever sent it has told the user.
            Record::Notice(_) => return self.output.add_quietly(record),
            Record::Sample(sample) if sample.wakes == 0 => {
                let tally = &mut self.tallies[sample.event as usize];
                tally.samples += 1;
                tally.period = tally.period.saturating_add(sample.period);
            }
            Record::Lost(lost) if lost.event == FULL_RING => {
                let window = lost.time_ns..lost.time_ns + lost.count;
                return self.find_gaps(|finder| finder.expect_loss(window));
            }
            // The descriptors that take no samples have an index past the header's events.
            Record::Lost(lost) if lost.event as usize >= events => {
                (lost.event, lost.side_band) = (0, true);
            }
            Record::Lost(lost) if !lost.side_band => {
                self.tallies[lost.event as usize].lost += lost.count;
            }
            Record::Throttle(throttle) if throttle.event as usize >= events => throttle.event = 0,
            _ => {}
        }
        // An interrupt can write its record ahead of one that was stamped a moment earlier.
        if let Some(time_ns) = time_of(&mut record) {
            self.latest_ns = self.latest_ns.max(*time_ns);
            *time_ns = self.latest_ns;
        }
        self.find_gaps(|finder| finder.follow(&record, cpu))?;
        if !self.stages.keeps_switches
            && matches!(record, Record::Switch(_) | Record::SwitchesLost(_))
        {
            return Ok(());
        }
        self.stages.embedder.pass(record, &mut |record| self.output.add(record))
    }

    /// Tells the gap finder something, if there is one, and writes what it finds.
    pub(super) fn find_gaps(&mut self, tell: impl FnOnce(&mut GapFinder)) -> io::Result<()> {
        let Some(finder) = &mut self.stages.gap_finder else { return Ok(()) };
        tell(finder);
        for gap in finder.take_gaps() {
            if gap.cause() == named::Gap::Kernel {
                self.tallies[gap.event as usize].kernel_gaps_ns += gap.length_ns;
            }
            self.output.add(Record::Gap(gap))?;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.stages.embedder.tick(&mut |record| self.output.add(record))?;
        self.output.flush()
    }

    pub(super) fn finish(mut self, totals: Vec<Total>, end: End) -> io::Result<()> {
        self.stages.embedder.finish(&mut |record| self.output.add(record))?;
        totals.into_iter().try_for_each(|total| self.output.add(Record::Total(total)))?;
        self.output.finish(&End { time_ns: end.time_ns.max(self.latest_ns), ..end })
    }
}

fn time_of(record: &mut Record) -> Option<&mut u64> {
    Some(match record {
        Record::Sample(record) => &mut record.time_ns,
        Record::Lost(record) => &mut record.time_ns,
        Record::Throttle(record) => &mut record.time_ns,
        Record::Comm(record) => &mut record.time_ns,
        Record::Fork(record) => &mut record.time_ns,
        Record::Exit(record) => &mut record.time_ns,
        Record::Mapping(record) => &mut record.time_ns,
        Record::Switch(record) => &mut record.time_ns,
        Record::Wakeup(record) => &mut record.time_ns,
        Record::SwitchesLost(record) => &mut record.time_ns,
        _ => return None,
    })
}
