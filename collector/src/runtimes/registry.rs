//! Which interpreter each process runs at this moment.
//!
//! A recipe must be in place before a script starts, so changes are entered as they leave the rings,
//! out of order. Each has its time, and only a later one replaces it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::runtime::Loaded;

/// What is known about one process.
#[derive(Default)]
pub(super) struct Entry {
    pub(super) since_ns: u64,
    pub(super) interpreter: Option<Loaded>,
    /// A thread of this process is looking after it for `--pause`.
    pub(super) has_tracer: bool,
}

/// Clones share the entries.
#[derive(Clone, Default)]
pub(super) struct Registry(Arc<Mutex<FxHashMap<u32, Entry>>>);

impl Registry {
    pub(super) fn entries(&self) -> MutexGuard<'_, FxHashMap<u32, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn interpreter(&self, pid: u32) -> Option<Loaded> {
        self.entries().get(&pid)?.interpreter.clone()
    }
}
