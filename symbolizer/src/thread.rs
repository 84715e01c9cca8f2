//! A thread as it was at one moment.

use std::sync::Arc;

/// A thread under its current names.
#[derive(Clone, Debug)]
pub(crate) struct ThreadInfo {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) name: Arc<str>,
    pub(crate) process_name: Arc<str>,
    /// The process's command line, if the recording has it.
    pub(crate) arguments: Option<Arc<str>>,
    /// The path of the cgroup that its process was last sampled in.
    pub(crate) cgroup: Option<Arc<str>>,
    pub(crate) has_exited: bool,
}
