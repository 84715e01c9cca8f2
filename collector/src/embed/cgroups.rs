//! Gives the stream the path of each cgroup that a sample is in.
//!
//! A sample has only the cgroup's id, which is the inode number of its folder. The kernel reports the
//! cgroups that are made during the recording, and the others are looked up in the file system.

use std::io;

use perfpipe_formats::raw::{Cgroup, Record, Sample};
use rustc_hash::{FxHashMap, FxHashSet};

use super::emit::Emit;
use crate::target::cgroup;

/// Cgroups come and go without end, so all are forgotten when there are this many.
const MOST_CGROUPS: usize = 1 << 16;
const LEAST_NS_BETWEEN_LISTINGS: u64 = 200_000_000;

#[derive(Default)]
pub(super) struct Cgroups {
    /// Those that the stream does not have yet.
    paths: FxHashMap<u64, String>,
    sent: FxHashSet<u64>,
    /// Those that a listing has not found, such as the cgroups outside a container.
    absent: FxHashSet<u64>,
    next_listing_ns: u64,
}

impl Cgroups {
    /// Keeps a cgroup that the kernel has reported, until a sample needs it.
    pub(super) fn add(&mut self, cgroup: Cgroup) {
        if self.paths.len() + self.sent.len() + self.absent.len() > MOST_CGROUPS {
            *self = Self::default();
        }
        self.paths.insert(cgroup.id, cgroup.path);
    }

    pub(super) fn before(&mut self, sample: &mut Sample, emit: Emit<'_>) -> io::Result<()> {
        // The idle task has no cgroup, and a task outside this pid namespace is not to be named.
        let id = if sample.pid == 0 { 0 } else { sample.cgroup };
        sample.cgroup = id;
        if id == 0 || self.sent.contains(&id) {
            return Ok(());
        }
        if !self.paths.contains_key(&id)
            && sample.time_ns >= self.next_listing_ns
            && self.absent.insert(id)
        {
            self.next_listing_ns = sample.time_ns + LEAST_NS_BETWEEN_LISTINGS;
            cgroup::list().into_iter().for_each(|(id, path)| self.add(Cgroup { id, path }));
        }
        let Some(path) = self.paths.remove(&id) else { return Ok(()) };
        self.sent.insert(id);
        emit(Record::Cgroup(Cgroup { id, path }))
    }
}
