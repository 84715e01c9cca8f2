//! The thread that writes the stream: the only part of a recording that may wait for its reader.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use perfpipe_formats::raw::Record;
use perfpipe_formats::{End, Header, Lost, Total};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::output::Output;
use super::stages::{Stages, Stream};
use super::write_behind::write_behind;
use super::{Backlog, RingKind, RingQueue, Sorter};

/// Each flush ends a compressed batch, and small batches compress badly.
const LEAST_BETWEEN_FLUSHES: Duration = Duration::from_millis(150);

/// What a recording came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// Samples in the stream.
    pub samples: u64,
    /// Samples that were dropped.
    pub lost: u64,
}

/// What the other threads tell the writer thread.
pub(crate) enum Message {
    /// A drain has been through its rings.
    Round,
    /// There is a new ring.
    RingQueue(Box<RingQueue>),
    /// Write these once the stream has reached this time.
    Scheduled(u64, Vec<Record>),
    /// Write this now.
    Record(Record),
    /// See [`GapFinder::add_teardown`](crate::record::gaps::GapFinder::add_teardown).
    Teardown(u64),
    /// The inherited clock has this period from this time on.
    ClockPeriod { time_ns: u64, period_ns: u64 },
    /// The drains have ended.
    Finish(Ending),
}

/// What is known only once sampling has stopped.
#[derive(Default)]
pub(crate) struct Ending {
    pub(crate) end: End,
    pub(crate) totals: Vec<Total>,
    /// For each event, whether its total is of whole CPUs although its samples are the target's.
    pub(crate) filtered: Vec<bool>,
    /// The CPU time of a target of threads.
    pub(crate) cpu_ns: u64,
    /// Some threads are in `cpu_ns` twice.
    pub(crate) has_duplicates: bool,
    pub(crate) teardown_ns: u64,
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
    pub(crate) stages: Stages,
    pub(crate) backlog: Arc<Backlog>,
    /// How many other threads encode and compress.
    pub(crate) helpers: usize,
    /// The output, if it is a pipe: its reader may leave while there is nothing to write.
    pub(crate) pipe: Option<OwnedFd>,
}

impl WriterThread {
    pub(crate) fn run(
        self,
        mut output: impl Write + Send,
        say: &dyn Fn(&str),
    ) -> io::Result<Summary> {
        if self.pipe.is_none() {
            return self.write(&mut output, say);
        }
        // With no generated code to read, it stays close to `psym`, to see which files that will miss.
        let (prefetcher, bytes) = (self.stages.embedder.prefetcher(), self.backlog.output_bytes());
        let room = || if prefetcher.is_hurried() { bytes } else { 0 };
        write_behind(output, &room, |output| self.write(output, say))
    }

    fn write(mut self, output: &mut dyn Write, say: &dyn Fn(&str)) -> io::Result<Summary> {
        let output = Output::new(output, &self.header, self.helpers, say)?;
        let mut stream = Stream::new(self.stages, &self.header, self.prelude.at_start, output);
        self.prelude.first.into_iter().try_for_each(|record| stream.write(record, None))?;
        let mut flushed = Instant::now();
        let ending = loop {
            match self.messages.recv().map_err(io::Error::other)? {
                Message::RingQueue(queue) => self.sorter.add(*queue),
                Message::Record(record) => stream.write(record, None)?,
                Message::Scheduled(time_ns, records) => stream.schedule(time_ns, records),
                Message::Teardown(ns) => stream.find_gaps(|finder| finder.add_teardown(ns))?,
                Message::ClockPeriod { time_ns, period_ns } => {
                    stream.find_gaps(|finder| finder.change_period(time_ns, period_ns))?;
                }
                Message::Finish(ending) => break ending,
                Message::Round => catch_up(&mut stream, &mut self.sorter, &self.backlog)?,
            }
            if flushed.elapsed() >= LEAST_BETWEEN_FLUSHES {
                self.pipe.iter().try_for_each(check_reader)?;
                stream.flush()?;
                flushed = Instant::now();
            }
        };
        self.sorter.release(|_| true, |parsed, cpu| stream.take(parsed, cpu))?;
        if let count @ 1.. = self.sorter.malformed() {
            stream.write(Record::Lost(Lost { count, ..Lost::default() }), None)?;
        }
        finish(stream, &self.header, ending)
    }
}

fn catch_up(
    stream: &mut Stream<'_, impl Write>,
    sorter: &mut Sorter,
    backlog: &Backlog,
) -> io::Result<()> {
    let horizon_ns = sorter.horizon_ns();
    let mut is_stuck = true;
    let take = |parsed, cpu| {
        is_stuck = false;
        stream.take(parsed, cpu)
    };
    sorter.release(|time_ns| time_ns <= horizon_ns, take)?;
    // Once all rings have closed there is no horizon, and the end is still to be told.
    if horizon_ns < u64::MAX {
        stream.reach(horizon_ns)?;
    }
    // A queue that is full of records from beyond the horizon stops the rings that hold it back.
    if is_stuck && sorter.horizon_ns() == horizon_ns && backlog.is_full_for(RingKind::Samples) {
        backlog.exemptions.fetch_add(1, Ordering::Relaxed);
    }
    Ok(())
}

fn finish(
    mut stream: Stream<'_, impl Write>,
    header: &Header,
    ending: Ending,
) -> io::Result<Summary> {
    let Ending { end, mut totals, filtered, cpu_ns, has_duplicates, teardown_ns } = ending;
    stream.reach(end.time_ns)?;
    stream.find_gaps(|finder| {
        finder.finish(end.time_ns, (!has_duplicates).then_some(cpu_ns));
        finder.add_teardown(teardown_ns);
    })?;
    for total in &mut totals {
        let index = total.event as usize;
        total.unseen_kernel_ns = stream.tallies[index].kernel_gaps_ns;
        if filtered[index] {
            stream.tallies[index].narrow_to_target(&header.events[index], total, cpu_ns);
        }
    }
    let summary = Summary {
        samples: stream.tallies.iter().map(|tally| tally.samples).sum(),
        lost: stream.tallies.iter().map(|tally| tally.lost).sum(),
    };
    stream.finish(totals, end).map(|()| summary)
}

fn check_reader(pipe: &OwnedFd) -> io::Result<()> {
    let mut fds = [PollFd::new(pipe, PollFlags::empty())];
    let has_left = poll(&mut fds, Some(&Timespec::default())).is_ok_and(|ready| ready > 0);
    if has_left { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
}
