//! Describes, from `/proc`, the tasks that were there before the kernel began to report on them.

mod asleep;
mod maps;

use std::io;

use perfpipe_formats::raw::{Comm, Record};

use crate::target::{Target, tasks};
pub(super) use asleep::Sleepers;

/// The processes of `target` that run already.
pub(super) fn processes(target: &Target) -> Vec<u32> {
    if target.is_cpu_wide() {
        return tasks::processes();
    }
    let ids = target.processes().into_iter().chain(target.tids.iter().copied());
    let mut pids: Vec<u32> = ids.filter_map(tasks::process_of).collect();
    pids.sort_unstable();
    pids.dedup();
    pids
}

/// The processes of `target` once it is being sampled. `command` is its process, if it is one.
pub(super) fn sampled(command: Option<u32>, target: &Target) -> Vec<u32> {
    command.map_or_else(|| processes(target), |command| tasks::with_descendants(vec![command]))
}

/// The names of all live threads of `pids`, and their mappings: with `data`, also those that are
/// not executable. The number is that of the processes whose mappings this user may not read.
pub(super) fn describe(pids: &[u32], data: bool) -> (Vec<Record>, usize) {
    let (mut records, mut hidden) = (Vec::new(), 0);
    for &pid in pids {
        let mut live_thread = None;
        for tid in tasks::threads_of(pid) {
            let Some(stat) = tasks::Stat::of(tid).filter(|stat| !stat.has_exited()) else {
                continue;
            };
            records.push(Record::Comm(Comm { time_ns: 0, pid, tid, name: stat.name, exec: false }));
            live_thread.get_or_insert(tid);
        }
        // A first thread that has exited shows no mappings, though the others still use them.
        let Some(mappings) = live_thread.map(|tid| maps::read(pid, tid)) else { continue };
        let is_denied = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        hidden += usize::from(mappings.as_ref().is_err_and(is_denied));
        let mappings = mappings.unwrap_or_default();
        records.extend(mappings.into_iter().filter(|m| data || !m.data).map(Record::Mapping));
    }
    (records, hidden)
}

/// The process, the id and the CPU of each of the target's threads in `pids` that runs or could.
pub(super) fn running(pids: &[u32], target: &Target) -> Vec<(u32, u32, u32)> {
    let members = target.members();
    let threads =
        pids.iter().flat_map(|&pid| tasks::threads_of(pid).into_iter().map(move |tid| (pid, tid)));
    threads
        .filter(|(_, tid)| members.as_ref().is_none_or(|all| all.binary_search(tid).is_ok()))
        .filter_map(|(pid, tid)| {
            let stat = tasks::Stat::of(tid)?;
            (stat.state == b'R' && target.watches_cpu(stat.cpu)).then_some((pid, tid, stat.cpu))
        })
        .collect()
}
