//! Writes the stream: the only part of a recording that may wait for its reader.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use perfpipe_formats::kernel::{Deltas, Parsed};
use perfpipe_formats::raw::{Record, Writer};
use perfpipe_formats::{End, Header, Lost, Notice, Total};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::tally::EventTally;
use super::{Backlog, RecordFilter, RingKind, RingQueue, Sorter};
use crate::embed::Embedder;
use crate::record::Summary;

/// Each flush ends a compressed batch, and small batches compress badly.
const LEAST_BETWEEN_FLUSHES: Duration = Duration::from_millis(150);

/// What the other threads tell the writer thread.
pub(crate) enum Message {
    /// A drain has been through its rings.
    Round,
    /// There is a new ring.
    RingQueue(Box<RingQueue>),
    /// Write this now.
    Record(Record),
    /// The drains have ended.
    Finish(Vec<Total>, End),
}

/// The records that come from no ring.
#[derive(Default)]
pub(crate) struct Prelude {
    /// They precede all others.
    pub(crate) first: Vec<Record>,
    /// They follow what the side band saw before sampling began.
    pub(crate) at_start: Vec<Record>,
}

/// All that the writer thread works with.
pub(crate) struct WriterThread {
    pub(crate) header: Header,
    pub(crate) prelude: Prelude,
    pub(crate) messages: Receiver<Message>,
    pub(crate) sorter: Sorter,
    pub(crate) filter: RecordFilter,
    pub(crate) embedder: Embedder,
    pub(crate) backlog: Arc<Backlog>,
    /// The event whose total is to say how much kernel time went unsampled.
    pub(crate) blind_event: Option<usize>,
    /// The events are open on threads, not on whole CPUs.
    pub(crate) on_threads: bool,
    /// The output, if it is a pipe: its reader may leave while there is nothing to write.
    pub(crate) pipe: Option<OwnedFd>,
}

/// The stages after the sorter.
struct Stages<'a, W> {
    filter: RecordFilter,
    deltas: Deltas,
    embedder: Embedder,
    output: Output<'a, W>,
    start_ns: u64,
    at_start: Vec<Record>,
    latest_ns: u64,
    tallies: Vec<EventTally>,
}

/// The stream, and the user who is told of the notices that arise on the way to it.
struct Output<'a, W> {
    writer: Writer<W>,
    say: &'a dyn Fn(&str),
}

impl<W: Write> Output<'_, W> {
    fn add(&mut self, record: Record) -> io::Result<()> {
        if let Record::Notice(notice) = &record {
            (self.say)(&notice.text);
        }
        self.writer.write(record)
    }
}

impl WriterThread {
    pub(crate) fn run(mut self, output: impl Write, say: &dyn Fn(&str)) -> io::Result<Summary> {
        let mut stages = Stages {
            filter: self.filter,
            deltas: Deltas::default(),
            embedder: self.embedder,
            output: Output { writer: Writer::new(output, &self.header)?, say },
            start_ns: self.header.start_ns,
            at_start: self.prelude.at_start,
            latest_ns: self.header.start_ns,
            tallies: vec![EventTally::default(); self.header.events.len()],
        };
        self.prelude.first.into_iter().try_for_each(|record| stages.write(record))?;
        let mut flushed = Instant::now();
        let (mut totals, end) = loop {
            match self.messages.recv().map_err(io::Error::other)? {
                Message::RingQueue(queue) => self.sorter.add(*queue),
                Message::Record(record) => stages.write(record)?,
                Message::Finish(totals, end) => break (totals, end),
                Message::Round => stages.catch_up(&mut self.sorter, &self.backlog)?,
            }
            if flushed.elapsed() >= LEAST_BETWEEN_FLUSHES {
                self.pipe.iter().try_for_each(check_reader)?;
                stages.flush()?;
                flushed = Instant::now();
            }
        };
        self.sorter.release(|_| true, |parsed, cpu| stages.take(parsed, cpu))?;
        stages.reach(u64::MAX)?;
        if let count @ 1.. = self.sorter.malformed() {
            stages.write(Record::Lost(Lost { count, ..Lost::default() }))?;
        }
        let mut shortfall = None;
        for total in &mut totals {
            let index = total.event as usize;
            let (event, tally) = (&self.header.events[index], stages.tallies[index]);
            if self.blind_event == Some(index) {
                // The counter runs in the kernel too.
                total.unseen_kernel_ns = tally.unsampled_ns(event, total);
            } else if self.on_threads {
                shortfall = shortfall.or_else(|| tally.shortfall(event, total));
            }
        }
        stages.finish(totals, shortfall, end)
    }
}

impl<W: Write> Stages<'_, W> {
    fn catch_up(&mut self, sorter: &mut Sorter, backlog: &Backlog) -> io::Result<()> {
        let horizon_ns = sorter.horizon_ns();
        let mut is_stuck = true;
        let take = |parsed, cpu| {
            is_stuck = false;
            self.take(parsed, cpu)
        };
        sorter.release(|time_ns| time_ns <= horizon_ns, take)?;
        self.reach(horizon_ns)?;
        // The horizon cannot advance while the queue is full of records from beyond it.
        if is_stuck && sorter.horizon_ns() == horizon_ns {
            let is_full = |_| backlog.is_full_for(RingKind::Samples);
            sorter.release(is_full, |parsed, cpu| self.take(parsed, cpu))?;
        }
        Ok(())
    }

    /// Says that all records from before `time_ns` have been taken.
    fn reach(&mut self, time_ns: u64) -> io::Result<()> {
        if self.at_start.is_empty() || time_ns < self.start_ns {
            return Ok(());
        }
        std::mem::take(&mut self.at_start).into_iter().try_for_each(|record| self.write(record))
    }

    fn take(&mut self, mut parsed: Parsed, cpu: u32) -> io::Result<()> {
        self.reach(parsed.time_ns)?;
        if !self.filter.keeps(&mut parsed, cpu) {
            return Ok(());
        }
        if let Some(name) = self.filter.introduction(&parsed.record) {
            self.write(name)?;
        }
        let record = self.deltas.apply(parsed);
        let (before, after) = self.embedder.arguments_around(&record);
        before.into_iter().try_for_each(|arguments| self.write(arguments))?;
        self.write(record)?;
        after.map_or(Ok(()), |arguments| self.write(arguments))
    }

    fn write(&mut self, mut record: Record) -> io::Result<()> {
        let events = self.tallies.len();
        match &mut record {
            // Whoever sent it has told the user.
            Record::Notice(_) => return self.output.writer.write(record),
            Record::Sample(sample) => {
                let tally = &mut self.tallies[sample.event as usize];
                tally.samples += 1;
                tally.period = tally.period.saturating_add(sample.period);
            }
            // The descriptors that take no samples have an index past the header's events.
            Record::Lost(lost) if lost.event as usize >= events => {
                (lost.event, lost.side_band) = (0, true);
            }
            Record::Lost(lost) if !lost.side_band => {
                self.tallies[lost.event as usize].lost += lost.count;
            }
            Record::Throttle(throttle) => match self.tallies.get_mut(throttle.event as usize) {
                Some(tally) => tally.is_throttled = true,
                None => throttle.event = 0,
            },
            _ => {}
        }
        // An interrupt can write its record ahead of one that was stamped a moment earlier.
        if let Some(time_ns) = time_of(&mut record) {
            self.latest_ns = self.latest_ns.max(*time_ns);
            *time_ns = self.latest_ns;
        }
        self.embedder.pass(record, &mut |record| self.output.add(record))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.embedder.tick(&mut |record| self.output.add(record))?;
        self.output.writer.flush()
    }

    fn finish(
        mut self,
        totals: Vec<Total>,
        advice: Option<String>,
        end: End,
    ) -> io::Result<Summary> {
        advice.into_iter().try_for_each(|text| self.output.add(Record::Notice(Notice { text })))?;
        self.embedder.finish(&mut |record| self.output.add(record))?;
        totals.into_iter().try_for_each(|total| self.output.writer.write(Record::Total(total)))?;
        self.output.writer.finish(&End { time_ns: end.time_ns.max(self.latest_ns), ..end })?;
        Ok(Summary {
            samples: self.tallies.iter().map(|tally| tally.samples).sum(),
            lost: self.tallies.iter().map(|tally| tally.lost).sum(),
        })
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
        _ => return None,
    })
}

fn check_reader(pipe: &OwnedFd) -> io::Result<()> {
    let mut fds = [PollFd::new(pipe, PollFlags::empty())];
    let has_left = poll(&mut fds, Some(&Timespec::default())).is_ok_and(|ready| ready > 0);
    if has_left { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
}
