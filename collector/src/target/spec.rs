//! The tasks, CPUs or cgroups that the user named, and the threads that they come to.

use std::collections::BTreeSet;
use std::path::PathBuf;

use perfpipe_formats::text::counted;

use super::query::Query;
use super::tasks::Stat;
use super::{cgroup, cpus, tasks};
use crate::Error;

/// What to watch. If nothing is set, it is the command with all its threads and children.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Target {
    /// Running processes, with the threads and children that they start later.
    pub pids: Vec<u32>,
    /// Running threads, likewise.
    pub tids: Vec<u32>,
    /// The processes that match, whenever they start, with the threads and children that they start.
    pub query: Query,
    /// Also the descendants that `pids` and the matches of `query` have already.
    pub children: bool,
    /// Everything on the machine.
    pub all: bool,
    /// Only these CPUs. Without tasks or cgroups, everything that runs on them.
    pub cpus: Option<Vec<u32>>,
    /// Cgroups with their descendants, by folder or by name in the hierarchy.
    pub cgroups: Vec<PathBuf>,
}

impl Target {
    /// Whether it is the command.
    pub fn is_command(&self) -> bool {
        !self.is_tasks() && !self.is_cpu_wide()
    }

    /// Whether it is processes or threads that are not the command's.
    pub(crate) fn is_tasks(&self) -> bool {
        !self.pids.is_empty() || !self.tids.is_empty() || !self.query.is_empty()
    }

    /// Whether events are opened on CPUs and not on threads.
    pub fn is_cpu_wide(&self) -> bool {
        !self.is_tasks() && (self.all || self.cpus.is_some() || !self.cgroups.is_empty())
    }

    pub(crate) fn watches_cpu(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
    }

    /// The CPUs to watch that are online now.
    pub(crate) fn online_cpus(&self) -> Result<Vec<u32>, Error> {
        let mut online = cpus::online().map_err(Error::during("list the online CPUs"))?;
        online.retain(|&cpu| self.watches_cpu(cpu));
        Ok(online)
    }

    /// Whether it can hold the processes that carry this one's output.
    pub(crate) fn may_hold_own_pipeline(&self) -> bool {
        self.is_cpu_wide() || self.children || !self.query.is_empty()
    }

    /// The processes that the user named, or that match now and that this user may watch.
    fn named_processes(&self) -> Vec<u32> {
        if self.query.is_empty() {
            return self.pids.clone();
        }
        let matches = |&pid: &u32| Stat::of(pid).is_some_and(|stat| self.query.matches(pid, &stat));
        tasks::processes()
            .into_iter()
            .filter(matches)
            .filter(|&pid| tasks::may_watch(pid))
            .collect()
    }

    /// The processes that `pids`, `query` and `children` come to now.
    pub fn processes(&self) -> Vec<u32> {
        let mut pids = self.named_processes();
        if self.children {
            pids.extend(tasks::descendants(&pids).into_iter().filter(|&pid| tasks::may_watch(pid)));
        }
        pids
    }

    /// A notice if the processes have descendants that are not watched.
    pub(crate) fn unwatched_children(&self) -> Option<String> {
        let watched = Some(self.processes()).filter(|pids| !pids.is_empty())?;
        let count = tasks::descendants(&watched).len() as u64;
        let cure = if self.children { "this user may not watch them" } else { "add --children" };
        let (children, are) =
            (counted(count, "running descendant"), if count == 1 { "is" } else { "are" });
        (count > 0).then(|| format!("{children} of the target {are} not watched: {cure}"))
    }

    /// The threads that the processes and `tids` come to now, in order.
    pub(crate) fn threads(&self) -> Vec<u32> {
        let of_processes = self.processes().into_iter().flat_map(tasks::threads_of);
        let mut threads: Vec<u32> = of_processes.chain(self.tids.iter().copied()).collect();
        threads.sort_unstable();
        threads.dedup();
        threads
    }

    /// The other threads of the processes of `tids`.
    pub(crate) fn siblings(&self) -> BTreeSet<u32> {
        let pids: BTreeSet<_> = self.tids.iter().filter_map(|&id| tasks::process_of(id)).collect();
        let mut siblings: BTreeSet<_> = pids.into_iter().flat_map(tasks::threads_of).collect();
        let own = self.threads();
        siblings.retain(|tid| own.binary_search(tid).is_err());
        siblings
    }

    /// The threads that belong to it now, in order; `None` if all do.
    pub(crate) fn members(&self) -> Option<Vec<u32>> {
        if self.cgroups.is_empty() {
            return self.is_tasks().then(|| self.threads());
        }
        Some(cgroup::threads(&self.cgroups))
    }

    pub(super) fn check_cpus(&self) -> Result<(), Error> {
        let Some(wanted) = &self.cpus else { return Ok(()) };
        let online = self.online_cpus()?;
        match wanted.iter().find(|cpu| !online.contains(cpu)) {
            Some(cpu) => Err(Error::Refused(format!("CPU {cpu} is not online; see `lscpu`"))),
            None => Ok(()),
        }
    }
}
