//! Where the names of events and libraries are looked up.

use std::ffi::OsString;
use std::path::PathBuf;

/// What names are looked up in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SearchPaths {
    /// The folder that has the machine's `sys` and `proc`.
    pub root: PathBuf,
    /// A folder of vendor event tables.
    pub pmu_events: Option<PathBuf>,
    /// The target's processes, whose libraries a short name means first.
    pub pids: Vec<u32>,
    /// The program that will be started, likewise.
    pub program: Option<OsString>,
}

impl Default for SearchPaths {
    fn default() -> Self {
        Self { root: "/".into(), pmu_events: None, pids: Vec::new(), program: None }
    }
}
