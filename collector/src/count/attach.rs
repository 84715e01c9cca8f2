//! Opens the counters on a target whose threads may be starting meanwhile.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::counters::Counters;
use super::late::LateProcesses;
use super::measurement::Part;
use super::opener::Opener;
use super::settings::{Settings, Split};
use crate::Error;
use crate::events::Selection;
use crate::target::newcomers::Newcomers;
use crate::target::{Run, Subject, tasks};

/// For how long counters are opened anew because threads started meanwhile.
const ATTACH_PATIENCE: Duration = Duration::from_millis(100);

/// Forks the command, if there is one, and opens everything disabled.
pub(super) fn open<'a>(
    run: &mut Run,
    selection: &'a Selection,
    settings: &'a Settings,
) -> Result<(Counters, Option<LateProcesses<'a>>), Error> {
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
        let is_placeholder =
            |part: &Part| matches!(part, Part::Thread(tid, _) if Some(*tid) == run.placeholder());
        counters.open_counters.retain(|counter| !is_placeholder(&counter.part));
        let mut newcomers = Newcomers::new(&target.query, !settings.no_inherit)?;
        newcomers.iter_mut().try_for_each(|newcomers| newcomers.start(known.iter().copied()))?;
        let late = newcomers.map(|newcomers| LateProcesses { newcomers, selection, settings });
        if target.threads().iter().all(|tid| known.contains(tid)) {
            return Ok((counters, late));
        }
        if began.elapsed() > ATTACH_PATIENCE {
            counters.notices.push(
                "threads started while the counters were opened, so a few may be missing".into(),
            );
            return Ok((counters, late));
        }
        subjects = run.task_subjects();
    }
}
