//! Follows generated code, and the files in which JIT compilers describe it. `psym` parses both.

mod code;
mod files;
mod location;
mod pages;
mod tail;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crossbeam_channel::bounded;
use perfpipe_binary::file_io;
use perfpipe_formats::Header;
use perfpipe_formats::raw::{Fork, Mapping, Record, Sample};
use rustc_hash::FxHashMap;

use super::emit::{Emit, emit_from, notice};
use super::files::path_of;
use crate::Clock;
use code::Code;
use files::JitFiles;
pub(super) use location::PerfMapLocation;
pub(super) use tail::Tail;
use tail::Timebase;

/// Whether this is the path of a jitdump.
pub(super) fn is_dump(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    name.starts_with(b"jit-")
        && name.strip_suffix(b" (deleted)").unwrap_or(name).ends_with(b".dump")
}

/// The processes that have generated code.
pub(super) struct JitProcesses {
    by_pid: FxHashMap<u32, JitProcess>,
    /// The clock of the records, if the processes run on this machine now.
    clock: Option<Clock>,
    /// What to add to the time of a record to get the time since 1970, if that is known.
    recorded_wall_offset_ns: Option<u64>,
}

struct JitProcess {
    location: Arc<PerfMapLocation>,
    /// `location` is that of the parent, from which it has its code.
    location_is_inherited: bool,
    /// `None` once reading them has hung.
    files: Option<JitFiles>,
    /// The path of the jitdump, or else of the perf map's folder.
    path: PathBuf,
    /// What the files held at this time has been sent. `None` until the process is sampled.
    polled_ns: Option<u64>,
    code: Code,
}

impl JitProcesses {
    pub(super) fn live(clock: Clock) -> Self {
        Self { by_pid: FxHashMap::default(), clock: Some(clock), recorded_wall_offset_ns: None }
    }

    /// For a recording that was made earlier. Files are read again only by
    /// [`JitProcesses::poll_all`].
    pub(super) fn recorded(header: &Header) -> Self {
        let offset_ns = header.wall_start_ns.checked_sub(header.start_ns);
        let recorded_wall_offset_ns = offset_ns.filter(|_| header.wall_start_ns != 0);
        Self { by_pid: FxHashMap::default(), clock: None, recorded_wall_offset_ns }
    }

    /// Notes where a process that has generated code keeps it, and where it does not.
    pub(super) fn map(&mut self, mapping: &Mapping) {
        if let Some(process) = self.by_pid.get_mut(&mapping.pid).filter(|_| !mapping.data) {
            process.code.map(mapping);
        }
    }

    /// Says whether an address is in the generated code of the process that `record` is a sample of.
    pub(super) fn generated_code_of(&self, record: &Record) -> impl Fn(u64) -> bool + use<> {
        let process = if let Record::Sample(it) = record { self.by_pid.get(&it.pid) } else { None };
        let areas = process.map(|it| (it.code.areas.bounds(), Arc::clone(&it.code.areas)));
        move |address| {
            areas
                .as_ref()
                .is_some_and(|(bounds, it)| bounds.contains(&address) && it.contains(address))
        }
    }

    /// Sends the generated code that `sample` points into.
    pub(super) fn send_code(&mut self, sample: &Sample, emit: Emit<'_>) -> io::Result<()> {
        match (self.by_pid.get_mut(&sample.pid), self.clock) {
            (Some(process), Some(clock)) => process.code.before(sample, clock, emit),
            _ => Ok(()),
        }
    }

    fn timebase(&self) -> Timebase {
        self.clock.map_or(Timebase::Recorded(self.recorded_wall_offset_ns), Timebase::Live)
    }

    /// Notes that a process has memory for generated code.
    pub(super) fn add_code(&mut self, pid: u32, location: Arc<PerfMapLocation>) {
        let timebase = self.timebase();
        let new = || JitProcess::new(pid, location.clone(), timebase);
        let process = self.by_pid.entry(pid).or_insert_with(new);
        if location.is_certain() {
            (process.location, process.location_is_inherited) = (location, false);
        }
    }

    /// Notes that a process writes the jitdump `dump`, and has mapped it as a marker.
    pub(super) fn add_dump(
        &mut self,
        mapping: &Mapping,
        dump: Tail,
        location: Arc<PerfMapLocation>,
    ) {
        self.add_code(mapping.pid, location);
        if let Some(process) = self.by_pid.get_mut(&mapping.pid)
            && process.files.as_mut().is_some_and(|files| files.set_dump(dump))
        {
            process.path = path_of(mapping).to_owned();
            process.polled_ns = process.polled_ns.map(|_| 0);
        }
    }

    /// Sends what has to precede `record`.
    pub(super) fn before(&mut self, record: &Record, emit: Emit<'_>) -> io::Result<()> {
        match record {
            Record::Sample(sample) => self.catch_up(sample.pid, sample.time_ns, emit),
            Record::Fork(fork) if fork.pid != fork.parent_pid => self.fork(fork, emit),
            Record::Comm(comm) if comm.exec => self.forget(comm.pid, emit),
            Record::Exit(exit) if exit.pid == exit.tid => match self.by_pid.get_mut(&exit.pid) {
                Some(process) => process.poll_if_sampled(exit.pid, emit),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// Reads a process's files a last time, and closes them.
    pub(super) fn forget(&mut self, pid: u32, emit: Emit<'_>) -> io::Result<()> {
        self.by_pid.remove(&pid).map_or(Ok(()), |mut process| process.poll_if_sampled(pid, emit))
    }

    /// Closes the files of a process that has exited, if they have been read.
    pub(super) fn forget_if_sampled(&mut self, pid: u32) {
        if self.by_pid.get(&pid).is_some_and(|process| process.polled_ns.is_some()) {
            self.by_pid.remove(&pid);
        }
    }

    /// Sends all that sampled processes have written by now.
    pub(super) fn poll_all(&mut self, emit: Emit<'_>) -> io::Result<()> {
        self.by_pid.iter_mut().try_for_each(|(&pid, process)| process.poll_if_sampled(pid, emit))
    }

    /// Records lag behind the clock, so that one look at the files serves a whole batch of samples.
    fn catch_up(&mut self, pid: u32, time_ns: u64, emit: Emit<'_>) -> io::Result<()> {
        let Some(process) = self.by_pid.get_mut(&pid) else { return Ok(()) };
        if process.polled_ns.is_some_and(|polled_ns| time_ns <= polled_ns) {
            return Ok(());
        }
        if std::mem::take(&mut process.location_is_inherited) {
            let find = || file_io::run(&process.path, move || PerfMapLocation::of_living(pid));
            let own = self.clock.and_then(|_| find().ok()?);
            process.location = Arc::new(own.unwrap_or_else(|| process.location.for_child(pid)));
        }
        process.polled_ns = Some(self.clock.map_or(u64::MAX, Clock::now_ns));
        process.poll_if_sampled(pid, emit)
    }

    /// A child starts with its parent's code, and so with the names that the parent has given.
    fn fork(&mut self, fork: &Fork, emit: Emit<'_>) -> io::Result<()> {
        self.forget(fork.pid, emit)?;
        self.catch_up(fork.parent_pid, fork.time_ns, emit)?;
        if let Some(parent) = self.by_pid.get(&fork.parent_pid) {
            let child = JitProcess {
                location_is_inherited: true,
                code: parent.code.inherited(),
                ..JitProcess::new(fork.pid, parent.location.clone(), self.timebase())
            };
            self.by_pid.insert(fork.pid, child);
        }
        Ok(())
    }
}

impl JitProcess {
    fn new(pid: u32, location: Arc<PerfMapLocation>, timebase: Timebase) -> Self {
        let (files, path) = (Some(JitFiles::new(timebase)), format!("/proc/{pid}/root/tmp").into());
        Self {
            location,
            location_is_inherited: false,
            files,
            path,
            polled_ns: None,
            code: Code::default(),
        }
    }

    fn poll_if_sampled(&mut self, pid: u32, emit: Emit<'_>) -> io::Result<()> {
        let Some(mut files) = self.files.take_if(|_| self.polled_ns.is_some()) else {
            return Ok(());
        };
        let (location, (give_back, given_back)) = (Arc::clone(&self.location), bounded(1));
        let polled = emit_from(&self.path, emit, move |emit| {
            files.poll(pid, &location, emit).inspect(|()| drop(give_back.send(files)))
        })?;
        self.files = given_back.try_recv().ok();
        polled.or_else(|hung| {
            notice(format!("the perf map or jitdump of process {pid} is given up: {hung}"), emit)
        })
    }
}
