//! Counts the processes that come to match `--name` or `-u` during a run.

use std::time::Instant;

use super::counters::Counters;
use super::opener::Opener;
use super::settings::Settings;
use crate::Error;
use crate::events::Selection;
use crate::target::newcomers::{LOOK_INTERVAL, Newcomers};
use crate::target::{Run, Stop, Subject};

pub(super) struct LateProcesses<'a> {
    pub(super) newcomers: Newcomers,
    pub(super) selection: &'a Selection,
    pub(super) settings: &'a Settings,
}

impl LateProcesses<'_> {
    /// Waits as [`Run::wait`] does, and meanwhile adds each new process to `counters`.
    pub(super) fn wait(
        &mut self,
        run: &mut Run,
        counters: &mut Counters,
        deadline: Option<Instant>,
    ) -> Result<Stop, Error> {
        loop {
            let findings = self.newcomers.look(&mut |newcomer| {
                newcomer.tids.iter().try_for_each(|&tid| {
                    let opener = Opener::new(run, self.selection, self.settings)?;
                    counters.add_late(tid, opener.open_thread(&Subject::Thread(tid))?)
                })
            })?;
            counters.close_late(&findings.ended)?;
            counters.notices.extend(findings.notice);
            let look = Instant::now() + LOOK_INTERVAL;
            let stop = run.wait(Some(deadline.map_or(look, |deadline| deadline.min(look))));
            if stop != Stop::Deadline || deadline.is_some_and(|deadline| deadline <= look) {
                return Ok(stop);
            }
        }
    }
}
