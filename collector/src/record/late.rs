//! Brings the processes that come to match `--name` or `-u` into a running recording.

use std::collections::VecDeque;

use perfpipe_formats::raw::{Gap, Record};
use perfpipe_formats::{Notice, named};

use super::existing::{self, Sleepers};
use super::open::OpenEvents;
use super::pipeline::Message;
use crate::embed::Prefetcher;
use crate::target::newcomers::{Newcomer, Newcomers};
use crate::target::{Target, tasks};
use crate::{Clock, Error};

/// How many threads are remembered in case BPF reports their time too.
const REMEMBERED_THREADS: usize = 1024;

pub(super) struct LateProcesses {
    newcomers: Newcomers,
    attacher: Attacher,
    /// A failure is said once, however many processes it befalls.
    has_failed: bool,
}

struct Attacher {
    prefetcher: Prefetcher,
    clock: Clock,
    start_ns: u64,
    /// The time that the latest threads have been given as gaps. A thread that is found while it
    /// exits is reported by BPF as well.
    credited: VecDeque<(u32, u64)>,
}

impl LateProcesses {
    pub(super) fn new(
        newcomers: Newcomers,
        prefetcher: Prefetcher,
        clock: Clock,
        start_ns: u64,
    ) -> Self {
        let attacher = Attacher { prefetcher, clock, start_ns, credited: VecDeque::new() };
        Self { newcomers, attacher, has_failed: false }
    }

    /// Attaches to new processes, and has `tell` pass on what the stream needs for them. Gives
    /// the notices, which the user has yet to hear.
    pub(super) fn look(
        &mut self,
        opened: &mut OpenEvents,
        target: &Target,
        tell: &dyn Fn(Message),
    ) -> Vec<Notice> {
        let mut failure = None;
        let findings = self.newcomers.look(&mut |newcomer| {
            failure = self.attacher.attach(newcomer, opened, target, tell).err().or(failure.take());
            Ok(())
        });
        let findings = findings.map_err(|error| failure = Some(error)).unwrap_or_default();
        if !findings.ended.is_empty() {
            let losses = opened.close_late(&findings.ended);
            losses.into_iter().for_each(|lost| tell(Message::Record(Record::Lost(lost))));
        }
        self.take_missed(opened, tell);
        let failure = failure.filter(|_| !std::mem::replace(&mut self.has_failed, true));
        let failure = failure.map(|error| format!("a new process goes unsampled: {error}"));
        findings.notice.into_iter().chain(failure).map(|text| Notice { text }).collect()
    }

    /// Gives a gap to each thread that BPF has seen exit before it was found.
    pub(super) fn take_missed(&self, opened: &OpenEvents, tell: &dyn Fn(Message)) {
        let Some(event) = opened.whole_clock() else { return };
        let Attacher { clock, start_ns, credited, .. } = &self.attacher;
        for thread in opened.missed_threads().into_iter().filter(|it| it.pid != std::process::id())
        {
            let given =
                credited.iter().rfind(|(tid, _)| *tid == thread.tid).map_or(0, |(_, ns)| *ns);
            let length_ns = thread.cpu_ns.saturating_sub(given);
            let since_ns = clock.now_ns().saturating_sub(length_ns).max(*start_ns);
            let [name, process_name] = thread.names();
            let (pid, tid, cause) = (thread.pid, thread.tid, named::Gap::Unsampled.into());
            let gap = Gap { since_ns, event, pid, tid, length_ns, cause, name, process_name };
            tell(Message::Record(Record::Gap(gap)));
        }
    }
}

impl Attacher {
    fn attach(
        &mut self,
        newcomer: &Newcomer,
        opened: &mut OpenEvents,
        target: &Target,
        tell: &dyn Fn(Message),
    ) -> Result<(), Error> {
        let write = |record| tell(Message::Record(record));
        let describe = |data| existing::describe(&[newcomer.pid], data).0;
        // With BPF a sample can follow at once, so the mappings must be on their way before. What
        // changes until the side band runs is in the second reading.
        let before = describe(opened.wants_data_mappings());
        if before.is_empty() {
            // It has exited meanwhile, and its time would have no name. BPF reports both.
            return Ok(());
        }
        before.iter().cloned().for_each(write);
        let gaps = self.unseen_time(newcomer, opened.whole_clock());
        newcomer.tids.iter().try_for_each(|&tid| opened.attach_late(tid))?;
        if let Some(index) = opened.off_cpu_event() {
            let (now_ns, event) = (self.clock.now_ns(), &opened.events()[index].description);
            let mut sleepers =
                Sleepers::among(newcomer.pid, &newcomer.tids, target, (index as u32, event));
            sleepers.add_registers(|| opened.thread_registers());
            self.prefetcher.prefetch_all(&before);
            self.prefetcher.wait_for_all(&before);
            let records = sleepers.confirm(|sample| self.prefetcher.scripts.read_sleeper(sample));
            tell(Message::Scheduled(now_ns, records));
        }
        let after = describe(opened.wants_data_mappings());
        self.prefetcher.prefetch_all(&after);
        after.into_iter().filter(|record| !before.contains(record)).chain(gaps).for_each(write);
        self.prefetcher.arguments.iter().for_each(|it| it.read_running(|| vec![newcomer.pid]));
        Ok(())
    }

    /// The CPU time that a young process used before it was found.
    fn unseen_time(&mut self, newcomer: &Newcomer, clock: Option<u32>) -> Vec<Record> {
        let Some((event, unseen)) = clock.zip(newcomer.unseen) else { return Vec::new() };
        let now_ns = self.clock.now_ns();
        let since_ns = now_ns.saturating_sub(unseen.as_nanos() as u64).max(self.start_ns);
        let gap = |&tid: &u32| {
            let length_ns = tasks::run_time(tid)?.ns.min(now_ns.saturating_sub(since_ns));
            self.credited.drain(..self.credited.len().saturating_sub(REMEMBERED_THREADS));
            self.credited.push_back((tid, length_ns));
            let (pid, cause) = (newcomer.pid, named::Gap::Unsampled.into());
            let gap = Gap { since_ns, event, pid, tid, length_ns, cause, ..Gap::default() };
            (length_ns > 0).then_some(Record::Gap(gap))
        };
        newcomer.tids.iter().filter_map(gap).collect()
    }
}
