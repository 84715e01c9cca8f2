//! Finds the processes that come to match a [`Query`] during a run.
//!
//! What a watched process starts inherits its events. Any other process is found in `/proc`: often
//! while it is young, when most take their name and their user, and seldom after that. The kernel's
//! own reports would come sooner, but they are of every process's name and mappings.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use perfpipe_formats::text::counted;

use super::forks::Forks;
use super::query::Query;
use super::tasks::{self, Stat};
use crate::Error;
use crate::privilege;

/// How often young processes are looked at, and for how long they are young.
pub(crate) const LOOK_INTERVAL: Duration = Duration::from_millis(5);
const YOUTH: Duration = Duration::from_secs(1);
/// A look at all processes waits for this many times as long as the last one took.
const FULL_LOOK_SPACING: u32 = 100;
const FULL_LOOK_INTERVALS: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(2)];
/// Past this many new ids, listing `/proc` is quicker than trying each.
const MOST_NEW_IDS: u32 = 1000;
/// Threads that start during a scan mostly inherit the events, so few scans are ever needed.
const MOST_SCANS: usize = 8;

/// Threads of one process that the events must be opened for.
pub(crate) struct Newcomer {
    pub(crate) pid: u32,
    pub(crate) tids: Vec<u32>,
    /// For how long it may have matched unseen, if it is young.
    pub(crate) unseen: Option<Duration>,
}

pub(crate) struct Newcomers {
    query: Query,
    inherits: bool,
    forks: Forks,
    last_id: u32,
    /// When each young process that does not match was first seen.
    young: BTreeMap<u32, Instant>,
    last_look: Instant,
    next_full_look: Instant,
    has_told_of_denial: bool,
}

/// What a look found besides newcomers.
#[derive(Default)]
pub(crate) struct Findings {
    /// Threads that events were opened for, and that have ended with all that they started.
    pub(crate) ended: Vec<u32>,
    pub(crate) notice: Option<String>,
}

fn last_id() -> Option<u32> {
    std::fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

impl Newcomers {
    /// `None` for an empty query. `inherits` says whether the events pass to new threads.
    pub(crate) fn new(query: &Query, inherits: bool) -> Result<Option<Self>, Error> {
        let forks = (!query.is_empty()).then(|| Forks::new(inherits)).transpose();
        let now = Instant::now();
        Ok(forks.map_err(Error::during("follow new processes"))?.map(|forks| Self {
            query: query.clone(),
            inherits,
            forks,
            last_id: 0,
            young: BTreeMap::new(),
            last_look: now,
            next_full_look: now,
            has_told_of_denial: false,
        }))
    }

    /// Takes the threads that the events were first opened for.
    pub(crate) fn start(&mut self, tids: impl Iterator<Item = u32>) -> Result<(), Error> {
        self.follow(tids)?;
        self.last_id = last_id().unwrap_or(0);
        // The command is forked already, and has yet to take its name.
        let own = tasks::with_descendants(vec![std::process::id()]).into_iter().skip(1);
        self.young = own.map(|pid| (pid, Instant::now())).collect();
        Ok(())
    }

    fn follow(&mut self, mut tids: impl Iterator<Item = u32>) -> Result<(), Error> {
        tids.try_for_each(|tid| self.forks.add(tid)).map_err(Error::during("follow a process"))
    }

    /// Has `attach` open the events for each process that now matches and lacks them.
    pub(crate) fn look(
        &mut self,
        attach: &mut dyn FnMut(&Newcomer) -> Result<(), Error>,
    ) -> Result<Findings, Error> {
        let previous = std::mem::replace(&mut self.last_look, Instant::now());
        self.meet_new_processes();
        self.forks.drain();
        let (mut findings, mut denied) = (Findings::default(), 0);
        let mut candidates: Vec<_> = self.young.keys().map(|&pid| (pid, true)).collect();
        candidates.retain(|&(pid, _)| self.is_wanted(pid, true));
        if self.last_look >= self.next_full_look {
            let began = Instant::now();
            let old = tasks::processes().into_iter().filter(|pid| !self.young.contains_key(pid));
            let old: Vec<_> = old.map(|pid| (pid, false)).collect();
            candidates.extend(old.into_iter().filter(|&(pid, _)| self.is_wanted(pid, false)));
            findings.ended = self.forks.take_ended();
            let [shortest, longest] = FULL_LOOK_INTERVALS;
            self.next_full_look =
                began + (began.elapsed() * FULL_LOOK_SPACING).clamp(shortest, longest);
        }
        for (pid, is_young) in candidates {
            match tasks::may_watch(pid) {
                true => self.adopt(pid, is_young.then_some(previous), attach)?,
                // A process is hidden for a moment while it changes its user.
                false => denied += u64::from(!is_young),
            }
        }
        if denied > 0 && !std::mem::replace(&mut self.has_told_of_denial, true) {
            let cure = privilege::cure(rustix::thread::CapabilitySet::PERFMON);
            let tasks = counted(denied, "matching task");
            findings.notice = Some(format!("this user may not watch {tasks}; {cure}"));
        }
        Ok(findings)
    }

    fn meet_new_processes(&mut self) {
        let (now, last) = (self.last_look, last_id().unwrap_or(self.last_id));
        let first = std::mem::replace(&mut self.last_id, last) + 1;
        self.young.retain(|_, seen| now - *seen < YOUTH);
        let ids = match (last + 1).checked_sub(first) {
            Some(..=MOST_NEW_IDS) => (first..=last).collect(),
            Some(_) => {
                tasks::processes().into_iter().filter(|id| (first..=last).contains(id)).collect()
            }
            // The ids have wrapped around.
            None => Vec::new(),
        };
        // The very last id can be taken a moment before `/proc` has it.
        let is_process = |&id: &u32| tasks::process_of(id).map_or(id == last, |pid| pid == id);
        self.young.extend(ids.into_iter().filter(is_process).map(|pid| (pid, now)));
    }

    /// A young child of a watched process is wanted too: it was forked just too early to inherit.
    fn is_wanted(&mut self, pid: u32, is_young: bool) -> bool {
        let stat = (!self.forks.contains(pid)).then(|| Stat::of(pid)).flatten();
        let Some(stat) = stat.filter(|stat| !stat.has_exited() || stat.threads > 1) else {
            return false;
        };
        if self.inherits && self.forks.contains(stat.parent) {
            let has_run = tasks::run_time(pid).is_none_or(|time| time.slices > 0);
            return has_run && (is_young || self.query.matches(pid, &stat));
        }
        self.query.matches(pid, &stat)
    }

    fn adopt(
        &mut self,
        pid: u32,
        last_seen: Option<Instant>,
        attach: &mut dyn FnMut(&Newcomer) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.forks.drain();
        if self.forks.contains(pid) || tasks::process_of(pid) != Some(pid) {
            return Ok(());
        }
        for _ in 0..if self.inherits { MOST_SCANS } else { 1 } {
            let mut tids = tasks::threads_of(pid);
            self.forks.drain();
            tids.retain(|&tid| !self.forks.contains(tid));
            if tids.is_empty() {
                break;
            }
            let newcomer = Newcomer { pid, tids, unseen: last_seen.map(|seen| seen.elapsed()) };
            attach(&newcomer)?;
            self.follow(newcomer.tids.into_iter())?;
        }
        Ok(())
    }
}
