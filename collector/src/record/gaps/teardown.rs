//! Measures the time that processes spend exiting after the kernel has taken their events away.
//!
//! Freeing its memory is a fifth of a short process's time. No inherited event sees that, but the
//! kernel adds it to the parent's account of its children. So it is the difference between that
//! account and the events' own time.

use crate::sys::usage::children_times;
use crate::target::Target;
use crate::target::tasks::{self, Stat};

pub(crate) struct Teardown {
    /// The target's first processes.
    pids: Vec<u32>,
    /// Their children from before the recording, whose time will join their parent's.
    earlier_children: Vec<u32>,
    /// The part of the kernel's account that is not the target's time within the recording.
    excess_ns: u64,
    /// The same for the children that this process has waited for, if the target is the command
    /// and is watched from its start.
    waited_before_ns: Option<u64>,
    reaped_ns: u64,
    total_ns: u64,
}

fn waited_ns() -> u64 {
    children_times().iter().map(|time| time.as_nanos() as u64).sum()
}

/// The time of the processes themselves, and that of the children that they have waited for.
fn accounts(pids: &[u32]) -> Option<(u64, u64)> {
    pids.iter().try_fold((0, 0), |(own_ns, reaped_ns), &pid| {
        let stat = Stat::of_process(pid)?;
        Some((own_ns + stat.cpu_ns, reaped_ns + stat.children_cpu_ns))
    })
}

impl Teardown {
    /// `command` is the command's process, if that is the target; it `has_started` after a delay.
    /// The kernel keeps no account for single threads or some of the CPUs.
    pub(crate) fn new(target: &Target, command: Option<u32>, has_started: bool) -> Option<Self> {
        let pids: Vec<u32> = command.into_iter().chain(target.pids.iter().copied()).collect();
        if pids.is_empty() || !target.tids.is_empty() || target.cpus.is_some() {
            return None;
        }
        let (own_ns, reaped_ns) = accounts(&pids)?;
        let command = command.filter(|_| !has_started);
        let earlier_children = match command {
            Some(_) => Vec::new(),
            None => tasks::with_descendants(pids.clone()).split_off(pids.len()),
        };
        let (excess_ns, waited_before_ns) = (own_ns + reaped_ns, command.map(|_| waited_ns()));
        Some(Self { pids, earlier_children, excess_ns, waited_before_ns, reaped_ns, total_ns: 0 })
    }

    /// The total so far. `counted_ns` reads the events' own time, which is slow for many threads.
    pub(crate) fn measure(&mut self, counted_ns: impl FnOnce() -> u64) -> u64 {
        let account_ns = match (accounts(&self.pids), self.waited_before_ns) {
            (Some((_, reaped_ns)), _) if reaped_ns == self.reaped_ns => return self.total_ns,
            (Some((own_ns, reaped_ns)), _) => {
                self.reaped_ns = reaped_ns;
                own_ns + reaped_ns
            }
            (None, Some(before_ns)) => waited_ns() - before_ns,
            (None, None) => return self.total_ns,
        };
        let total_ns = account_ns.saturating_sub(self.excess_ns + counted_ns());
        if self.earlier_children.extract_if(.., |&mut pid| Stat::of(pid).is_none()).count() > 0 {
            self.excess_ns += total_ns.saturating_sub(self.total_ns);
        } else {
            self.total_ns = self.total_ns.max(total_ns);
        }
        self.total_ns
    }
}
