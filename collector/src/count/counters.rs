//! The open counters of one run: starts, stops and reads them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use perfpipe_formats::text::counted;

use super::descendants::Descendants;
use super::measurement::{Measurement, Part, Reading, ReadingSum, State};
use super::open_counter::{CounterFd, OpenCounter, PossibleTime};
use crate::Error;
use crate::sys::perf::EventFd;
use crate::target::{Run, Stop};

const DRAIN_INTERVAL: Duration = Duration::from_millis(20);

/// By part and event.
type Tallies = BTreeMap<(Part, usize), ReadingSum>;

#[derive(Default)]
pub(super) struct Counters {
    pub(super) open_counters: Vec<OpenCounter>,
    /// For each event.
    pub(super) states: Vec<State>,
    /// Each measures how long one thread and its descendants are on one CPU.
    pub(super) timers: Vec<CounterFd>,
    pub(super) anchors: Vec<EventFd>,
    pub(super) descendants: Option<Descendants>,
    pub(super) notices: Vec<String>,
    /// Those of each thread that joined the target later.
    pub(super) late: Vec<(u32, Counters)>,
    /// What such threads counted before their counters were closed, since the last measurement.
    pub(super) closed: Tallies,
}

impl Counters {
    fn manual(&self) -> impl DoubleEndedIterator<Item = &EventFd> {
        let all = self.open_counters.iter().flat_map(|counter| &counter.fds).chain(&self.timers);
        all.filter(|counter| counter.is_manual).map(|counter| &counter.fd)
    }

    pub(super) fn enable(&self) -> Result<(), Error> {
        self.manual().try_for_each(EventFd::enable).map_err(Error::during("start the counters"))
    }

    /// Starts the counters of `tid`, for the events that are counted here.
    pub(super) fn add_late(&mut self, tid: u32, mut late: Self) -> Result<(), Error> {
        late.open_counters
            .retain(|counter| !matches!(self.states[counter.event], State::Refused(_)));
        late.enable().map(|()| self.late.push((tid, late)))
    }

    /// Reads for the last time the counters of the late threads that have `ended`.
    pub(super) fn close_late(&mut self, ended: &[u32]) -> Result<(), Error> {
        let mut ended = self.late.extract_if(.., |(tid, _)| ended.contains(tid));
        ended.try_for_each(|(_, mut late)| late.add_advances(&mut self.closed))
    }

    pub(super) fn disable(&self) -> Result<(), Error> {
        self.late.iter().try_for_each(|(_, late)| late.disable())?;
        self.manual()
            .rev()
            .try_for_each(EventFd::disable)
            .map_err(Error::during("stop the counters"))
    }

    pub(super) fn wait(&mut self, run: &mut Run, deadline: Option<Instant>) -> Stop {
        let Some(descendants) = &mut self.descendants else { return run.wait(deadline) };
        loop {
            let look = Instant::now() + DRAIN_INTERVAL;
            let stop = run.wait(Some(deadline.map_or(look, |deadline| deadline.min(look))));
            descendants.drain();
            if stop != Stop::Deadline || deadline.is_some_and(|deadline| deadline <= look) {
                return stop;
            }
        }
    }

    /// What has been counted since the last call.
    pub(super) fn advance(&mut self, span: Range<Duration>) -> Result<Measurement, Error> {
        let mut tallies = std::mem::take(&mut self.closed);
        self.late.iter_mut().try_for_each(|(_, late)| late.add_advances(&mut tallies))?;
        self.add_advances(&mut tallies)?;
        Ok(Measurement { span, states: self.states.clone(), tallies, command_times: None })
    }

    fn add_advances(&mut self, tallies: &mut Tallies) -> Result<(), Error> {
        let mut advances = Vec::new();
        for counter in &mut self.open_counters {
            let now = counter.read(&self.timers).map_err(Error::during("read a counter"))?;
            advances.push(now.since(std::mem::replace(&mut counter.last, now)));
        }
        for (counter, part, mut reading) in self.by_part(&advances) {
            if matches!(self.open_counters[counter].possible, PossibleTime::Running) {
                reading.enabled_ns = reading.running_ns;
            }
            tallies.entry((part, self.open_counters[counter].event)).or_default().add(reading);
        }
        Ok(())
    }

    /// Each counter's reading with the counter's index and part, or several if it is split by
    /// thread.
    fn by_part(&mut self, readings: &[Reading]) -> Vec<(usize, Part, Reading)> {
        let unsplit = |(index, counter): (usize, &OpenCounter)| {
            (index, counter.part.clone(), readings[index])
        };
        let mut parts: Vec<_> = self.open_counters.iter().enumerate().map(unsplit).collect();
        if let Some(descendants) = &mut self.descendants {
            let (split, merged) = descendants.split(readings);
            parts.retain(|(_, part, _)| *part == Part::Whole);
            parts.extend(
                split
                    .into_iter()
                    .filter(|(counter, ..)| self.open_counters[*counter].part != Part::Whole),
            );
            if merged > 0 {
                let threads = counted(merged as u64, "thread");
                self.notices
                    .push(format!("the first thread's counts include {threads} not seen to exit"));
            }
        }
        parts
    }
}
