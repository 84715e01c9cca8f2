//! Where a process's perf map is, and whose it must be. Anyone can plant a file in `/tmp`.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use perfpipe_binary::PathFd;
use perfpipe_formats::raw::JitFormat;
use rustix::process::geteuid;

use super::tail::Tail;
use crate::embed::file_time::{self, TICK_NS};
use crate::target::tasks::{Stat, Status};

/// Why a file that describes JIT code is not read.
#[derive(Debug, thiserror::Error)]
pub(super) enum Rejection {
    #[error("it belongs to user {0}, who may have planted it; if you trust it, chown it to root")]
    Owner(u32),
    #[error("it is a link, or not a regular file")]
    NotRegular,
    #[error("{0}")]
    Unreadable(io::Error),
}

#[derive(Clone)]
pub(in crate::embed) struct PerfMapLocation {
    /// The process's own `/tmp`, which outlives its container while it is held.
    tmp: Option<Arc<PathFd>>,
    /// The pid as the process sees it.
    pid: u32,
    /// The users besides root whose files are believed.
    owners: Vec<u32>,
    /// A map that was last written before this wall-clock time is that of an earlier process.
    started_ns: u64,
    is_certain: bool,
}

impl PerfMapLocation {
    /// The `/tmp` of a process that ran at the wall-clock time `seen_ns`. If it has gone, it is
    /// taken to share ours.
    pub(in crate::embed) fn of(pid: u32, seen_ns: u64) -> Self {
        Self::of_living(pid)
            .unwrap_or_else(|| Self { started_ns: seen_ns, ..Self::shared(None).for_child(pid) })
    }

    /// Our own `/tmp`, where our files and those of `user` are believed.
    pub(in crate::embed) fn shared(user: Option<u32>) -> Self {
        let tmp = PathFd::at("/tmp").ok().map(Arc::new);
        let owners = user.into_iter().chain([geteuid().as_raw()]).collect();
        Self { tmp, pid: 0, owners, started_ns: 0, is_certain: false }
    }

    pub(super) fn of_living(pid: u32) -> Option<Self> {
        let status = Status::of(pid)?;
        let numbers = |key| {
            let line = status.value(key).unwrap_or_default();
            line.split_whitespace().filter_map(|number| number.parse().ok())
        };
        let root = PathFd::root_of(pid).ok()?;
        Some(Self {
            tmp: root.resolve(Path::new("/tmp")).ok().map(Arc::new),
            pid: numbers("NSpid:").next_back().unwrap_or(pid),
            owners: numbers("Uid:").collect(),
            started_ns: file_time::wall_ns_of_ticks(Stat::of(pid)?.start_ticks),
            is_certain: true,
        })
    }

    /// The same `/tmp` for another process, of which only the pid is known.
    pub(in crate::embed) fn for_child(&self, pid: u32) -> Self {
        Self { pid, is_certain: false, ..self.clone() }
    }

    /// Whether it was read from the process itself.
    pub(super) fn is_certain(&self) -> bool {
        self.is_certain
    }

    pub(super) fn admit(&self, owner: u32) -> Result<(), Rejection> {
        (owner == 0 || self.owners.contains(&owner)).then_some(()).ok_or(Rejection::Owner(owner))
    }

    /// Opens the process's perf map, if it has one and that is not `known`.
    pub(super) fn new_map(&self, known: Option<&Tail>) -> Result<Option<Tail>, Rejection> {
        let name = format!("perf-{}.map", self.pid);
        let Some(Ok(entry)) = self.tmp.as_ref().map(|tmp| tmp.entry(name)) else { return Ok(None) };
        let metadata = entry.metadata().map_err(Rejection::Unreadable)?;
        let modified_ns = file_time::nanoseconds(metadata.mtime(), metadata.mtime_nsec());
        let is_stale = modified_ns.saturating_add(TICK_NS) < self.started_ns;
        if is_stale || known.is_some_and(|known| known.is(&metadata)) {
            return Ok(None);
        }
        // A hard link would pass off any file of root's as a map.
        if !metadata.is_file() || metadata.nlink() > 1 {
            return Err(Rejection::NotRegular);
        }
        self.admit(metadata.uid())?;
        let map = entry.open().and_then(|file| Tail::new(&file, JitFormat::PerfMap));
        map.map(Some).map_err(Rejection::Unreadable)
    }
}
