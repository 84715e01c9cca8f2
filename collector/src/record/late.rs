//! Brings the processes that come to match `--name` or `-u` into a running recording.

use perfpipe_formats::raw::{Gap, Record};
use perfpipe_formats::{Notice, named};

use super::existing;
use super::open::OpenEvents;
use crate::embed::Prefetcher;
use crate::target::newcomers::{Newcomer, Newcomers};
use crate::target::tasks;
use crate::{Clock, Error};

pub(super) struct LateProcesses {
    pub(super) newcomers: Newcomers,
    pub(super) prefetcher: Prefetcher,
    pub(super) clock: Clock,
    pub(super) start_ns: u64,
    /// A failure is said once, however many processes it befalls.
    pub(super) has_failed: bool,
}

impl LateProcesses {
    /// Attaches to new processes. `write` takes the records that describe them, and any notice.
    pub(super) fn look(&mut self, opened: &mut OpenEvents, write: &dyn Fn(Record)) {
        let mut attach = |newcomer: &Newcomer| -> Result<(), Error> {
            let describe = |data| existing::describe(&[newcomer.pid], data).0;
            // With BPF a sample can follow at once, so the mappings must be on their way before.
            // What changes until the side band runs is in the second reading.
            let before = describe(opened.wants_data_mappings());
            before.iter().cloned().for_each(write);
            let now_ns = self.clock.now_ns();
            let gaps = missed_time(newcomer, opened.whole_clock(), self.start_ns..now_ns);
            newcomer.tids.iter().try_for_each(|&tid| opened.attach_late(tid))?;
            let after = describe(opened.wants_data_mappings());
            self.prefetcher.prefetch_all(&after);
            after.into_iter().filter(|record| !before.contains(record)).chain(gaps).for_each(write);
            self.prefetcher.arguments.iter().for_each(|it| it.read_running(|| vec![newcomer.pid]));
            Ok(())
        };
        let mut failure = None;
        let findings = self.newcomers.look(&mut |newcomer| {
            failure = attach(newcomer).err().or(failure.take());
            Ok(())
        });
        let findings = findings.map_err(|error| failure = Some(error)).unwrap_or_default();
        if !findings.ended.is_empty() {
            opened.close_late(&findings.ended).into_iter().map(Record::Lost).for_each(write);
        }
        let failure = failure.filter(|_| !std::mem::replace(&mut self.has_failed, true));
        let failure = failure.map(|error| format!("a new process goes unsampled: {error}"));
        findings
            .notice
            .into_iter()
            .chain(failure)
            .for_each(|text| write(Record::Notice(Notice { text })));
    }
}

/// The CPU time that a young process used before it was found, within the recording `so_far`.
fn missed_time(
    newcomer: &Newcomer,
    clock: Option<u32>,
    so_far: std::ops::Range<u64>,
) -> Vec<Record> {
    let Some((event, unseen)) = clock.zip(newcomer.unseen) else { return Vec::new() };
    let since_ns = so_far.end.saturating_sub(unseen.as_nanos() as u64).max(so_far.start);
    let gap = |&tid: &u32| {
        let length_ns = tasks::run_time(tid)?.ns.min(so_far.end - since_ns);
        let (pid, cause) = (newcomer.pid, named::Gap::Unsampled.into());
        let gap = Gap { since_ns, event, pid, tid, length_ns, cause, ..Gap::default() };
        (length_ns > 0).then_some(Record::Gap(gap))
    };
    newcomer.tids.iter().filter_map(gap).collect()
}
