//! What an event is opened on.

use std::fs::File;
use std::sync::Arc;

/// What one descriptor watches.
#[derive(Clone, Debug)]
pub(crate) enum Subject {
    /// A thread; with `inherit`, also whatever it starts.
    Thread(u32),
    /// Everything on a CPU.
    Everything,
    /// What a cgroup runs on a CPU.
    Cgroup(Arc<File>),
}
