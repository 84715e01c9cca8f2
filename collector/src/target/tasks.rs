//! What `/proc` says about running processes and threads.

use std::fs;

use crate::privilege::{dummy, is_denial};
use crate::sys::perf::EventFd;
use crate::sys::subject::Subject;

/// The line of `/proc/TID/task/TID/stat`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stat {
    pub(crate) name: Vec<u8>,
    /// `R` for running or runnable, `Z` for a zombie, and so on.
    pub(crate) state: u8,
    pub(crate) parent: u32,
    pub(crate) session: u32,
    pub(crate) threads: u64,
    /// The CPU time that it has used, and that of the children that it has waited for.
    pub(crate) cpu_ns: u64,
    pub(crate) children_cpu_ns: u64,
    /// Tells a task from a later one with the same id.
    pub(crate) start_ticks: u64,
    /// The top of its process's main stack, or 0.
    pub(crate) stack_start: u64,
    /// The CPU that it last ran on.
    pub(crate) cpu: u32,
}

impl Stat {
    pub(crate) fn of(tid: u32) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{tid}/task/{tid}/stat")).ok()?)
    }

    /// The same with the times of all its threads.
    pub(crate) fn of_process(pid: u32) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let (open, close) = (memchr::memchr(b'(', line)?, memchr::memrchr(b')', line)?);
        let rest: Vec<&str> = str::from_utf8(&line[close + 1..]).ok()?.split_whitespace().collect();
        // proc(5) numbers the state 3.
        let field = |number: usize| rest.get(number - 3)?.parse::<u64>().ok();
        let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
        Some(Self {
            name: line.get(open + 1..close)?.to_vec(),
            state: *rest.first()?.as_bytes().first()?,
            parent: field(4)? as u32,
            session: field(6)? as u32,
            cpu_ns: (field(14)? + field(15)?) * tick_ns,
            children_cpu_ns: (field(16)? + field(17)?) * tick_ns,
            threads: field(20)?,
            start_ticks: field(22)?,
            stack_start: field(28)?,
            cpu: field(39)? as u32,
        })
    }

    pub(crate) fn has_exited(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }
}

fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(crate) fn processes() -> Vec<u32> {
    numbered_entries("/proc")
}

/// `pids`, and then their children, and theirs.
pub(crate) fn with_descendants(mut pids: Vec<u32>) -> Vec<u32> {
    let with_parent = |pid| Some((pid, Stat::of(pid)?.parent));
    let mut others: Vec<(u32, u32)> = processes().into_iter().filter_map(with_parent).collect();
    others.retain(|(pid, _)| !pids.contains(pid));
    let mut next = 0;
    while let Some(&pid) = pids.get(next) {
        pids.extend(others.extract_if(.., |(_, parent)| *parent == pid).map(|(child, _)| child));
        next += 1;
    }
    pids
}

/// The descendants of `pids` that are alive, apart from this process and its own.
pub(super) fn descendants(pids: &[u32]) -> Vec<u32> {
    let own = with_descendants(vec![std::process::id()]);
    let mut descendants = with_descendants(pids.to_vec()).split_off(pids.len());
    descendants.retain(|&pid| !own.contains(&pid) && Watched::new(pid, true).is_some());
    descendants
}

/// Whether the kernel lets this user open events for `tid`.
pub(super) fn may_watch(tid: u32) -> bool {
    !EventFd::open(&dummy(), &Subject::Thread(tid), None, None).is_err_and(|it| is_denial(&it))
}

/// The scheduler's account of a thread.
pub(crate) struct RunTime {
    pub(crate) ns: u64,
    /// How often it has got a CPU.
    pub(super) slices: u64,
}

pub(crate) fn run_time(tid: u32) -> Option<RunTime> {
    let text = fs::read_to_string(format!("/proc/{tid}/task/{tid}/schedstat")).ok()?;
    let mut numbers = text.split_whitespace().map(|number| number.parse().ok());
    Some(RunTime { ns: numbers.next()??, slices: numbers.nth(1)?? })
}

/// None, if the process has gone.
pub(crate) fn threads_of(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

/// The lines of `/proc/TID/task/TID/status`.
pub(crate) struct Status(String);

impl Status {
    pub(crate) fn of(tid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{tid}/task/{tid}/status")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// `key` ends with its colon.
    pub(crate) fn value(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(key)?.trim()))
    }
}

pub(crate) fn process_of(tid: u32) -> Option<u32> {
    Status::of(tid)?.value("Tgid:")?.parse().ok()
}

/// A process or thread whose end ends the run.
pub(super) struct Watched {
    id: u32,
    start_ticks: u64,
    whole_process: bool,
}

impl Watched {
    pub(super) fn new(id: u32, whole_process: bool) -> Option<Self> {
        let watched = Self { id, start_ticks: Stat::of(id)?.start_ticks, whole_process };
        watched.is_alive().then_some(watched)
    }

    /// A process lives on while its first thread is a zombie, as long as it has others.
    pub(super) fn is_alive(&self) -> bool {
        Stat::of(self.id).is_some_and(|stat| {
            stat.start_ticks == self.start_ticks
                && (!stat.has_exited() || self.whole_process && stat.threads > 1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_brackets_and_spaces() {
        let fields: Vec<String> = (4..=52).map(|number| number.to_string()).collect();
        let stat = Stat::parse(format!("7 (a) R (b) S {}\n", fields.join(" ")).as_bytes());
        let name = b"a) R (b".to_vec();
        assert_eq!(
            stat,
            Some(Stat {
                name,
                state: b'S',
                parent: 4,
                session: 6,
                cpu_ns: 290_000_000,
                children_cpu_ns: 330_000_000,
                threads: 20,
                start_ticks: 22,
                stack_start: 28,
                cpu: 39
            })
        );
    }
}
