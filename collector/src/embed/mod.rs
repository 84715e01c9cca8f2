//! Adds to a recording what `psym` may be unable to read for itself: kernel names, the vDSO,
//! mapped files and the descriptions of JIT code.
//!
//! The work has two halves. A prefetcher opens things as early as possible, since it races the
//! exit of the process. The embedder sees the records in time order, and sends each thing just
//! before the first sample that needs it. Neither touches a mapped file itself, since a mount can
//! hang: that is left to [`perfpipe_binary::file_io`].

mod arguments;
mod cgroups;
mod emit;
mod file_time;
mod files;
mod jit;
mod ksyms;
mod perf_data;
mod prefetcher;
mod processes;
mod vdso;
mod words;

use std::io;

use perfpipe_formats::raw::{Mapping, Record};
use rustc_hash::FxHashSet;

use cgroups::Cgroups;
use emit::{Emit, notice};
pub use files::DebugFiles;
use files::{FileTable, Policy};
use jit::JitProcesses;
use ksyms::KernelSymbols;
pub use perf_data::PerfDataEnricher;
use prefetcher::Prefetched;
pub(crate) use prefetcher::Prefetcher;
use processes::Processes;

use crate::Clock;
use crate::runtimes::{Runtimes, Scripts};
use crate::target::survivors;

/// What an [`Embedder`] puts in the stream.
pub(crate) struct Options {
    /// The stream goes to a pipe, so that it may be named while its files are being replaced.
    pub(crate) live: bool,
    /// Embed every file that a sample needs, and the debug files that this finds for it.
    pub(crate) self_contained: Option<DebugFiles>,
    /// Record each process's command line.
    pub(crate) arguments: bool,
    /// The process of the command, if that is the target.
    pub(crate) command: Option<u32>,
    /// The clock of the records.
    pub(crate) clock: Clock,
    pub(crate) scripts: Scripts,
}

/// The stage between the sorter and the writer.
pub(crate) struct Embedder {
    prefetcher: Prefetcher,
    command: Option<u32>,
    processes: Processes,
    cgroups: Cgroups,
    table: FileTable,
    jit: JitProcesses,
    runtimes: Runtimes,
    /// Made when a record first concerns the kernel.
    kernel: Option<KernelSymbols>,
    /// The paths that a notice has named as hung.
    hung_files: FxHashSet<Vec<u8>>,
    clock: Clock,
    /// The time of the latest record, which lags behind the clock.
    stream_ns: u64,
}

impl Embedder {
    /// Reads nothing until a record calls for it.
    pub(crate) fn new(options: Options) -> Self {
        let policy = Policy::new(options.live, options.self_contained.is_some());
        Self {
            prefetcher: Prefetcher::new(policy, options.clock, options.arguments, &options.scripts),
            command: options.command,
            processes: Processes::default(),
            cgroups: Cgroups::default(),
            table: FileTable::new(policy, options.self_contained, options.clock.now_ns()),
            jit: JitProcesses::live(options.clock),
            runtimes: Runtimes::new(options.scripts, options.clock),
            kernel: None,
            hung_files: FxHashSet::default(),
            clock: options.clock,
            stream_ns: 0,
        }
    }

    /// A handle for a thread that sees mappings before they are sorted.
    pub(crate) fn prefetcher(&self) -> Prefetcher {
        self.prefetcher.clone()
    }

    /// With `--args`, the command lines that go before a record from a ring, and after it.
    pub(crate) fn arguments_around(&self, record: &Record) -> (Vec<Record>, Option<Record>) {
        self.prefetcher.arguments.as_ref().map(|reader| reader.around(record)).unwrap_or_default()
    }

    /// Takes the next record in time order, and emits it after whatever it needs.
    pub(crate) fn pass(&mut self, mut record: Record, emit: Emit<'_>) -> io::Result<()> {
        self.stream_ns = self.stream_ns.max(record.time_ns().unwrap_or(0));
        self.jit.before(&record, emit)?;
        let is_generated = self.jit.generated_code_of(&record);
        self.runtimes.before(&mut record, &is_generated, emit)?;
        match &mut record {
            Record::Sample(sample) => {
                self.cgroups.before(sample, emit)?;
                if ksyms::is_needed_by(sample) {
                    self.kernel.get_or_insert_with(KernelSymbols::running).before(sample, emit)?;
                }
                for pinned in self.processes.unsent_files_in(sample, &self.table) {
                    self.table.send(&pinned, emit)?;
                }
                if !self.runtimes.sends_code_of(sample.pid) {
                    self.jit.send_code(sample, emit)?;
                }
            }
            Record::Mapping(mapping) => self.map(mapping, emit)?,
            Record::Cgroup(cgroup) => {
                self.cgroups.add(std::mem::take(cgroup));
                return Ok(());
            }
            Record::Fork(fork) => self.processes.fork(fork),
            Record::Comm(comm) if comm.exec => self.processes.exec(comm.pid),
            Record::Exit(exit) => self.processes.exit(exit),
            Record::KernelSymbol(symbol) => {
                let kernel = self.kernel.get_or_insert_with(KernelSymbols::running);
                return kernel.announce(std::mem::take(symbol), emit);
            }
            _ => {}
        }
        emit(record)
    }

    /// Emits what has come up since the last call. It belongs before each flush.
    pub(crate) fn tick(&mut self, emit: Emit<'_>) -> io::Result<()> {
        for pid in self.processes.reap(self.stream_ns, self.clock) {
            self.jit.forget(pid, emit)?;
            self.runtimes.forget(pid);
        }
        if let Some(kernel) = &mut self.kernel {
            kernel.tick(emit)?;
        }
        self.runtimes.tick(emit)?;
        self.prefetcher.tidy(self.stream_ns);
        self.table.tick(self.stream_ns, self.clock.now_ns(), emit)
    }

    /// Emits the last descriptions of JIT code, and a notice if the command has left children.
    pub(crate) fn finish(mut self, emit: Emit<'_>) -> io::Result<()> {
        let advice = self.command.and_then(|pid| survivors::advice(pid, self.processes.pids()));
        advice.map_or(Ok(()), |text| notice(text, emit))?;
        self.runtimes.tick(emit)?;
        self.jit.poll_all(emit)
    }

    fn map(&mut self, mapping: &mut Mapping, emit: Emit<'_>) -> io::Result<()> {
        let mut file = None;
        let claimed = self.prefetcher.claim(mapping);
        if let Err(hung) = &claimed
            && !mapping.data
            && self.hung_files.insert(mapping.path.clone())
        {
            let path = files::path_of(mapping).display();
            notice(format!("{path} may have no function names: {hung}"), emit)?;
        }
        match claimed.unwrap_or(Prefetched::Nothing) {
            Prefetched::File(pinned) => {
                pinned.describe(mapping);
                let loaded = pinned.runtime(mapping);
                loaded
                    .and_then(|it| self.runtimes.load(mapping.pid, mapping.time_ns, it))
                    .map_or(Ok(()), emit)?;
                self.table.add(&pinned, mapping.time_ns);
                file = Some(pinned).filter(|_| !mapping.data);
            }
            Prefetched::Member(start, pinned) => {
                files::move_to_member(mapping, start);
                pinned.describe(mapping);
                self.table.add(&pinned, mapping.time_ns);
                file = Some(pinned);
            }
            Prefetched::Missed => mapping.missed = true,
            Prefetched::Generated(location) => {
                mapping.generated = !mapping.is_anonymous();
                self.jit.add_code(mapping.pid, location);
            }
            Prefetched::Jitdump(dump, location) => self.jit.add_dump(mapping, *dump, location),
            Prefetched::Nothing => {}
        }
        self.jit.map(mapping);
        self.processes.map(mapping, file, &self.table);
        Ok(())
    }
}
