//! Finds the processes that carry our own output. Tracing their writes would make more to write.

use std::fs;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::directory::names_in;

/// This process, and those that read its output directly or through further pipes.
pub(crate) struct OwnPipeline {
    first_pipe: Option<u64>,
    members: FxHashSet<u32>,
    /// The pipes that carry the output, as of the last scan, and the time of that.
    pipes: FxHashSet<u64>,
    scanned_ns: u64,
    /// When each other process was last looked at, on the samples' clock.
    strangers: FxHashMap<u32, u64>,
}

/// A shell's child gets its pipes a moment after it starts, and pids are reused.
const LOOK_AGAIN_NS: u64 = 200_000_000;
const MOST_STRANGERS: usize = 1 << 16;

impl OwnPipeline {
    /// `output` is where the stream goes.
    pub(crate) fn new(output: Option<impl AsFd>) -> Self {
        let status = output.and_then(|output| rustix::fs::fstat(output).ok());
        let is_pipe = |status: &rustix::fs::Stat| status.st_mode & libc::S_IFMT == libc::S_IFIFO;
        let first_pipe = status.filter(is_pipe).map(|status| status.st_ino);
        Self {
            first_pipe,
            pipes: first_pipe.into_iter().collect(),
            scanned_ns: 0,
            members: FxHashSet::from_iter([std::process::id()]),
            strangers: FxHashMap::default(),
        }
    }

    pub(crate) fn contains(&mut self, pid: u32, now_ns: u64) -> bool {
        let is_fresh = |seen: &u64| now_ns.abs_diff(*seen) < LOOK_AGAIN_NS;
        if self.members.contains(&pid) {
            return true;
        }
        if self.first_pipe.is_none() || self.strangers.get(&pid).is_some_and(is_fresh) {
            return false;
        }
        if pipe_of(pid, 0).is_some_and(|it| self.pipes.contains(&it) || !is_fresh(&self.scanned_ns))
        {
            self.scanned_ns = now_ns;
            self.scan();
        }
        if self.strangers.len() >= MOST_STRANGERS {
            self.strangers.clear();
        }
        self.strangers.insert(pid, now_ns);
        self.members.contains(&pid)
    }

    fn scan(&mut self) {
        let pids = names_in("/proc".as_ref()).into_iter().filter_map(|name| name.parse().ok());
        let readers: Vec<_> = pids.filter_map(|pid| Some((pid, pipe_of(pid, 0)?))).collect();
        let mut pipes = Vec::from_iter(self.first_pipe);
        let mut seen = FxHashSet::default();
        while let Some(pipe) = pipes.pop() {
            self.pipes.insert(pipe);
            for &(pid, _) in
                readers.iter().filter(|(pid, input)| *input == pipe && seen.insert(*pid))
            {
                self.members.insert(pid);
                pipes.extend(pipe_of(pid, 1));
            }
        }
    }
}

fn pipe_of(pid: u32, descriptor: u32) -> Option<u64> {
    let file = fs::metadata(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
    file.file_type().is_fifo().then(|| file.ino())
}
