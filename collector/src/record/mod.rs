//! Records a target's events as a raw stream.

mod existing;
mod host;
mod open;
mod pipeline;
mod settings;
mod supervisor;

use std::io::Write;
use std::os::fd::{BorrowedFd, OwnedFd};

use perfpipe_formats::Notice;
use perfpipe_formats::raw::Record;
use rustix::fs::FileType;
use rustix::thread::CapabilitySet;

use crate::embed::{self, Embedder};
use crate::events::Selection;
use crate::target::own_pipeline::OwnPipeline;
use crate::target::{Run, Stop};
use crate::{Error, privilege};
use existing::Sleepers;
use open::OpenEvents;
use pipeline::{Backlog, Drains, Prelude, RecordFilter, Sorter, WriterThread};
pub use settings::Settings;
use supervisor::Supervisor;

/// A larger pipe takes a whole batch without waking its reader for each piece.
const PIPE_BYTES: usize = 1 << 20;

/// What a recording came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Samples in the stream.
    pub samples: u64,
    /// Samples that were dropped.
    pub lost: u64,
}

/// A recording whose events are open. Closing them takes the kernel a while, so drop it only
/// after closing the stream.
pub struct Recorder {
    opened: OpenEvents,
    settings: Settings,
    /// It holds the probes, which must outlive their events.
    selection: Selection,
}

impl Recorder {
    /// Opens the events for the run's target. The command does not start yet.
    pub fn open(
        run: &mut Run,
        mut selection: Selection,
        settings: Settings,
    ) -> Result<Self, Error> {
        let subjects = run.prepare()?;
        selection.notices.extend(run.notice());
        let events = std::mem::take(&mut selection.events);
        let opened = OpenEvents::new(events, selection.anchor, run.target(), subjects, &settings)?;
        Ok(Self { opened, settings, selection })
    }

    /// Starts the command, and writes a stream to `output` until the run or the duration ends.
    /// `output_fd` is the descriptor behind `output`, if there is one; `say` takes each notice.
    pub fn record(
        &mut self,
        run: &mut Run,
        output: impl Write + Send,
        output_fd: Option<BorrowedFd<'_>>,
        say: &(dyn Fn(&str) + Sync),
    ) -> Result<Summary, Error> {
        let pipe = output_fd.and_then(as_pipe);
        let embedder = self.embedder(run, pipe.is_some());
        let (sender, messages) = crossbeam_channel::unbounded();
        let (cpus, clock) = (self.opened.cpus(), self.settings.clock);
        let backlog = Backlog::new(self.settings.queue_bytes, cpus);
        let drains = Drains::start(cpus, clock, &backlog, &embedder.prefetcher(), &sender)
            .map_err(Error::during("start a thread"))?;
        let mut sorter = Sorter::default();
        for (reader, queue) in self.opened.connect()? {
            drains.add(reader);
            sorter.add(queue);
        }
        let mut prelude = Prelude { first: self.notices(say), at_start: Vec::new() };
        if let Some(arguments) = embedder.prefetcher().arguments {
            arguments.read_running(|| existing::processes(run.target()));
        }
        let header = self.begin(run, &mut prelude, say)?;
        embedder.prefetcher().prefetch_all(&prelude.first);
        let (filter, blind_event) = (self.filter(run, output_fd), self.opened.blind_event());
        let writer = WriterThread {
            header,
            prelude,
            messages,
            sorter,
            filter,
            embedder,
            backlog,
            blind_event,
            on_threads: !run.target().is_cpu_wide(),
            pipe,
        };
        let alarm = run.alarm();
        std::thread::scope(|scope| {
            let write = move || writer.run(output, say).inspect_err(|_| alarm());
            let thread = std::thread::Builder::new().name("writer".into());
            let thread =
                thread.spawn_scoped(scope, write).map_err(Error::during("start a thread"))?;
            let supervisor = Supervisor { opened: &mut self.opened, drains, writer: sender, say };
            let watched = supervisor.watch(run, &self.settings, || thread.is_finished());
            let written = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            watched.and(written.map_err(Error::Output))
        })
    }

    fn embedder(&mut self, run: &Run, live: bool) -> Embedder {
        Embedder::new(embed::Options {
            live,
            arguments: self.settings.arguments,
            command: run.command_pid(),
            self_contained: self.settings.self_contained.take(),
            clock: self.settings.clock,
        })
    }

    fn filter(&self, run: &Run, output: Option<BorrowedFd<'_>>) -> RecordFilter {
        let target = run.target();
        let is_everything = target.is_cpu_wide() && target.cgroups.is_empty();
        let threads = (!is_everything).then(|| self.opened.threads().collect());
        let pipeline = target.is_cpu_wide().then(|| OwnPipeline::new(output));
        RecordFilter::new(self.opened.events(), threads, pipeline, self.opened.has_duplicates)
    }

    /// Says each fallback once, and gives the records that repeat them.
    fn notices(&mut self, say: &dyn Fn(&str)) -> Vec<Record> {
        let mut texts = std::mem::take(&mut self.selection.notices);
        texts.extend(self.opened.take_notices());
        let mut records = Vec::new();
        for text in texts {
            let record = Record::Notice(Notice { text: text.clone() });
            if !records.contains(&record) {
                say(&text);
                records.push(record);
            }
        }
        records
    }

    /// Starts the command and, after the delay, the sampling. The side band runs already, so no
    /// change is missed between reading `/proc` and the first sample.
    fn begin(
        &self,
        run: &mut Run,
        prelude: &mut Prelude,
        say: &dyn Fn(&str),
    ) -> Result<perfpipe_formats::Header, Error> {
        let mut pids = existing::processes(run.target());
        let (records, hidden) = existing::describe(&pids, self.opened.wants_data_mappings());
        prelude.first.extend(records);
        if hidden > 0 {
            let text = format!(
                "{hidden} of the running processes will have no function names: reading their \
                 mappings is not permitted; {}",
                privilege::cure(CapabilitySet::SYS_PTRACE)
            );
            say(&text);
            prelude.first.push(Record::Notice(Notice { text }));
        }
        let events = self.opened.descriptions();
        let delay = self.settings.delay;
        if !delay.is_zero() {
            run.start()?;
            if run.wait(Some(std::time::Instant::now() + delay)) != Stop::Deadline {
                say("the run ended before --delay was over, so there are no samples");
            }
            if run.target().is_command() {
                pids = crate::target::tasks::with_descendants(self.opened.threads().collect());
            } else {
                pids = existing::processes(run.target());
            }
        }
        let sleepers = self
            .opened
            .off_cpu_event()
            .map(|index| Sleepers::find(&pids, run.target(), (index as u32, &events[index])));
        let header = perfpipe_formats::Header { events, ..host::header(&self.settings) };
        self.opened.enable()?;
        prelude.at_start.extend(sleepers.into_iter().flat_map(Sleepers::confirm));
        run.start()?;
        Ok(header)
    }
}

fn as_pipe(output: BorrowedFd<'_>) -> Option<OwnedFd> {
    let kind = FileType::from_raw_mode(rustix::fs::fstat(output).ok()?.st_mode);
    if kind == FileType::Fifo {
        // The default size works too.
        let _ = rustix::pipe::fcntl_setpipe_size(output, PIPE_BYTES);
    }
    matches!(kind, FileType::Fifo | FileType::Socket).then(|| output.try_clone_to_owned().ok())?
}
