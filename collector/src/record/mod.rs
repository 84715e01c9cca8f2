//! Records a target's events as a raw stream.

mod existing;
mod gaps;
mod host;
mod late;
mod open;
mod pipeline;
mod settings;
mod supervisor;
mod wall_clock;

use std::io::Write;
use std::os::fd::{BorrowedFd, OwnedFd};

use perfpipe_formats::raw::Record;
use perfpipe_formats::{Header, Notice};
use rustix::fs::FileType;
use rustix::thread::CapabilitySet;

use crate::embed::{self, Embedder, Prefetcher};
use crate::events::Selection;
use crate::target::newcomers::Newcomers;
use crate::target::own_pipeline::OwnPipeline;
use crate::target::{Run, Stop};
use crate::{Error, privilege};
use existing::Sleepers;
use gaps::{Coverage, GapFinder, RateControl, Teardown};
use late::LateProcesses;
use open::OpenEvents;
pub use pipeline::Summary;
use pipeline::{Backlog, Drains, Prelude, RecordFilter, Sorter, Stages, WriterThread};
pub use settings::Settings;
use supervisor::Supervisor;
use wall_clock::WallClock;

/// A larger pipe takes a whole batch without waking its reader for each piece.
const PIPE_BYTES: usize = 1 << 20;

/// A recording whose events are open. Closing them takes the kernel a while, so drop it only
/// after closing the stream.
pub struct Recorder {
    opened: OpenEvents,
    newcomers: Option<Newcomers>,
    has_unwatched_children: bool,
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
        let unwatched = run.target().unwatched_children();
        let has_unwatched_children = unwatched.is_some() && !run.target().children;
        selection.notices.extend(run.notice().into_iter().chain(unwatched));
        // Its small rings come first, since the others take all the locked memory that they can.
        let mut newcomers = Newcomers::new(&run.target().query, true)?;
        let events = std::mem::take(&mut selection.events);
        let opened = OpenEvents::new(events, selection.anchor, run.target(), subjects, &settings)?;
        newcomers.iter_mut().try_for_each(|newcomers| newcomers.start(opened.threads()))?;
        Ok(Self { opened, newcomers, has_unwatched_children, settings, selection })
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
        let paused = self.opened.follow_recipes(&self.settings);
        let embedder = self.embedder(run, pipe.is_some());
        let (sender, messages) = crossbeam_channel::unbounded();
        let (cpus, clock) = (self.opened.cpus(), self.settings.clock);
        let backlog = Backlog::new(self.settings.queue_bytes, cpus);
        let periods = self.opened.events().iter().map(|it| it.description.nominal_time_ns());
        let timing = (clock, periods.min().flatten().unwrap_or(0));
        let drains = Drains::start(cpus, timing, &backlog, &embedder.prefetcher(), &sender)
            .map_err(Error::during("start a thread"))?;
        let helpers = pipeline::helpers_for(cpus);
        let mut sorter = Sorter::new(helpers).map_err(Error::during("start a thread"))?;
        for (reader, queue) in self.opened.connect()? {
            drains.add(reader);
            sorter.add(queue);
        }
        let mut prelude = Prelude { first: self.notices(say), at_start: Vec::new() };
        if let Some(arguments) = embedder.prefetcher().arguments {
            arguments.read_running(|| existing::processes(run.target()));
        }
        let (header, teardown) = self.begin(run, &mut prelude, &embedder.prefetcher(), say)?;
        let wall_clock = WallClock::new(&header, clock);
        let late = self.newcomers.take();
        let late =
            late.map(|it| LateProcesses::new(it, embedder.prefetcher(), clock, header.start_ns));
        let gap_finder = self.gap_finder(run, header.start_ns);
        let rate = self.opened.copied_clock().zip(gap_finder.as_ref());
        let rate = rate.map(|(clock, finder)| RateControl::new(finder.recent(), clock.period_ns));
        let (filter, keeps_switches) = (self.filter(run, output_fd), self.opened.keeps_switches());
        let stages = Stages { filter, gap_finder, keeps_switches, embedder, paused };
        let writer =
            WriterThread { header, prelude, messages, sorter, stages, backlog, helpers, pipe };
        let (alarm, command) = (run.alarm(), self.command(run));
        std::thread::scope(|scope| {
            let write = move || writer.run(output, say).inspect_err(|_| alarm());
            let thread = std::thread::Builder::new().name("writer".into());
            let thread =
                thread.spawn_scoped(scope, write).map_err(Error::during("start a thread"))?;
            let supervisor = Supervisor {
                opened: &mut self.opened,
                drains,
                teardown,
                rate,
                late,
                wall_clock,
                command,
                writer: sender,
                say,
            };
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
            scripts: self.opened.scripts(),
        })
    }

    fn filter(&self, run: &Run, output: Option<BorrowedFd<'_>>) -> RecordFilter {
        let target = run.target();
        let is_everything = target.is_cpu_wide() && target.cgroups.is_empty();
        let threads = (!is_everything).then(|| self.opened.threads().collect());
        let pipeline = target.may_hold_own_pipeline().then(|| OwnPipeline::new(output));
        RecordFilter::new(self.opened.events(), threads, pipeline, self.opened.has_duplicates)
            .with_filtered(&self.opened.filtered_events(), self.command(run))
            .without(run.placeholder())
    }

    /// The command's process, if that is the target.
    fn command(&self, run: &Run) -> Option<u32> {
        self.opened.threads().next().filter(|_| run.target().is_command())
    }

    /// Sampling must have started.
    fn gap_finder(&self, run: &Run, start_ns: u64) -> Option<GapFinder> {
        let coverage = self.opened.coverage()?;
        let mut finder = GapFinder::new(coverage, self.settings.clock, start_ns);
        let starts_at_exec = run.target().is_command() && self.settings.delay.is_zero();
        if coverage.has_inherited_clock() && !starts_at_exec {
            for (pid, tid, cpu) in
                existing::running(&existing::sampled(self.command(run), run.target()), run.target())
            {
                finder.assume_running(pid, tid, cpu);
            }
        }
        Some(finder)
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
        &mut self,
        run: &mut Run,
        prelude: &mut Prelude,
        prefetcher: &Prefetcher,
        say: &dyn Fn(&str),
    ) -> Result<(Header, Option<Teardown>), Error> {
        let mut pids = existing::processes(run.target());
        let (records, hidden) = existing::describe(&pids, self.opened.wants_data_mappings());
        prefetcher.prefetch_all(&records);
        // A recipe that is in place from the first sample is worth a wait for a few files.
        if run.target().is_tasks() || self.opened.off_cpu_event().is_some() {
            prefetcher.wait_for_all(&records);
        }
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
            pids = existing::sampled(self.command(run), run.target());
        }
        let mut sleepers = self.opened.off_cpu_event().map(|index| {
            Sleepers::find(&pids, |_| true, run.target(), (index as u32, &events[index]))
        });
        if let Some(sleepers) = &mut sleepers {
            sleepers.add_registers(|| self.opened.thread_registers());
        }
        let mut header = Header { events, ..host::header(&self.settings) };
        header.setup.iter_mut().for_each(|it| it.unwatched_children = self.has_unwatched_children);
        let misses_teardown = self.opened.coverage().is_some_and(Coverage::has_inherited_clock);
        let teardown = misses_teardown
            .then(|| Teardown::new(run.target(), self.command(run), !delay.is_zero()));
        self.opened.enable()?;
        self.opened.report_missed_threads();
        let read_script = |sample: &mut _| prefetcher.scripts.read_sleeper(sample);
        prelude.at_start.extend(sleepers.into_iter().flat_map(|it| it.confirm(read_script)));
        run.start()?;
        Ok((header, teardown.flatten()))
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
