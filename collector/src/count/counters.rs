//! The open counters of one run: starts, stops and reads them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use perfpipe_formats::text::counted;

use super::descendants::Descendants;
use super::measurement::{Measurement, Part, Reading, ReadingSum, State};
use super::opener::Opener;
use super::{Settings, Split};
use crate::Error;
use crate::events::Selection;
use crate::sys::perf::EventFd;
use crate::target::{Run, Stop, Subject, tasks};

/// For how long counters are opened anew because threads started meanwhile.
const ATTACH_PATIENCE: Duration = Duration::from_millis(100);

const DRAIN_INTERVAL: Duration = Duration::from_millis(20);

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
}

/// A descriptor, and whether it waits for us to enable it.
pub(super) struct CounterFd {
    pub(super) fd: EventFd,
    pub(super) is_manual: bool,
}

/// One event on one thread or CPU.
pub(super) struct OpenCounter {
    pub(super) event: usize,
    pub(super) part: Part,
    /// Several if a thread moves between kinds of core.
    pub(super) fds: Vec<CounterFd>,
    pub(super) possible: PossibleTime,
    pub(super) last: Reading,
}

/// Where to find how long a counter could have counted. The kernel's enabled time of a thread's
/// counter for one CPU includes the thread's time on all others.
#[derive(Clone, Copy)]
pub(super) enum PossibleTime {
    Enabled,
    /// It is never multiplexed.
    Running,
    Timer(usize),
}

impl Counters {
    /// Forks the command, if there is one, and opens everything disabled.
    pub(super) fn open(
        run: &mut Run,
        selection: &Selection,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let mut subjects = run.prepare()?;
        let target = run.target();
        if settings.split == Split::Thread && target.is_cpu_wide() {
            if !target.cgroups.is_empty() {
                return Err(Error::Refused("--per-thread does not work with -G; use -p".into()));
            }
            let threads = tasks::processes().into_iter().flat_map(tasks::threads_of);
            subjects = threads.map(Subject::Thread).collect();
        }
        // A thread that starts meanwhile may or may not have inherited, and a count cannot tell.
        let began = Instant::now();
        loop {
            let mut counters = Opener::new(run, selection, settings)?.open_all(&subjects)?;
            let tid = |subject: &Subject| match subject {
                Subject::Thread(tid) => Some(*tid),
                _ => None,
            };
            let known: BTreeSet<_> = subjects.iter().filter_map(tid).collect();
            let threads = target.threads();
            if threads.iter().all(|tid| known.contains(tid)) {
                return Ok(counters);
            }
            if began.elapsed() > ATTACH_PATIENCE {
                counters.notices.push(
                    "threads started while the counters were opened, so a few may be missing"
                        .into(),
                );
                return Ok(counters);
            }
            subjects = threads.into_iter().map(Subject::Thread).collect();
        }
    }

    fn manual(&self) -> impl DoubleEndedIterator<Item = &EventFd> {
        let all = self.open_counters.iter().flat_map(|counter| &counter.fds).chain(&self.timers);
        all.filter(|switch| switch.is_manual).map(|switch| &switch.fd)
    }

    pub(super) fn enable(&self) -> Result<(), Error> {
        self.manual().try_for_each(EventFd::enable).map_err(Error::during("start the counters"))
    }

    pub(super) fn disable(&self) -> Result<(), Error> {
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
        let mut advances = Vec::new();
        for counter in &mut self.open_counters {
            let now = counter.read(&self.timers).map_err(Error::during("read a counter"))?;
            advances.push(now.since(std::mem::replace(&mut counter.last, now)));
        }
        let mut tallies = BTreeMap::<_, ReadingSum>::new();
        for (counter, part, mut reading) in self.by_part(&advances) {
            if matches!(self.open_counters[counter].possible, PossibleTime::Running) {
                reading.enabled_ns = reading.running_ns;
            }
            tallies.entry((part, self.open_counters[counter].event)).or_default().add(reading);
        }
        Ok(Measurement { span, states: self.states.clone(), tallies, command_times: None })
    }

    /// Each counter's reading with the counter's index and part, or several if it is split by
    /// thread.
    fn by_part(&mut self, readings: &[Reading]) -> Vec<(usize, Part, Reading)> {
        let of_lane = |(index, counter): (usize, &OpenCounter)| {
            (index, counter.part.clone(), readings[index])
        };
        let mut parts: Vec<_> = self.open_counters.iter().enumerate().map(of_lane).collect();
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

impl OpenCounter {
    fn read(&self, timers: &[CounterFd]) -> io::Result<Reading> {
        let mut readings = self.fds.iter().map(|switch| read(&switch.fd));
        let joined = readings
            .try_fold(Reading::default(), |sum, one| one.map(|one| sum.or_elsewhere(one)))?;
        let enabled_ns = match self.possible {
            PossibleTime::Enabled | PossibleTime::Running => joined.enabled_ns,
            PossibleTime::Timer(index) => read(&timers[index].fd)?.running_ns,
        };
        Ok(Reading { enabled_ns, ..joined })
    }
}

fn read(fd: &EventFd) -> io::Result<Reading> {
    Ok(match fd.read(1)?[..] {
        [count, enabled_ns, running_ns] => Reading { count, enabled_ns, running_ns },
        // A pinned event that could not have its counter.
        _ => Reading { enabled_ns: 1, ..Reading::default() },
    })
}
