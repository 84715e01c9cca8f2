//! The flags that choose events.

mod requests;

use std::path::PathBuf;

use perfpipe_collector::events::Selection;
pub(crate) use requests::EventRequests;

use crate::shell::{Messages, Status};

/// What `pcollect` records.
#[derive(clap::Args)]
#[command(next_help_heading = "Events")]
pub(crate) struct EventArgs {
    #[command(flatten)]
    requests: EventRequests,
    /// Trace every system call's entry and exit, for `preport syscalls`
    #[arg(long)]
    syscalls: bool,
    /// Trace switches, wake-ups and migrations, for `preport sched`
    #[arg(long)]
    sched: bool,
    /// Sample memory accesses with their addresses, for `preport c2c`
    #[arg(long)]
    mem: bool,
    /// Take vendor event names from this folder of pmu-events JSON files
    #[arg(long, value_name = "FOLDER")]
    pmu_events: Option<PathBuf>,
    /// List the events that you can open here, or the variables at a probe
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, default_missing_value = "")]
    list: Option<String>,
}

impl EventArgs {
    /// Carries out `--list`, if it was given.
    pub(crate) fn list(&self, _messages: &Messages) -> anyhow::Result<Option<Status>> {
        anyhow::ensure!(self.list.is_none(), "not written yet");
        Ok(None)
    }

    /// The events to record. Libraries are looked for in the processes `pids` first.
    pub(crate) fn resolve(&self, _pids: &[u32], _messages: &Messages) -> anyhow::Result<Selection> {
        anyhow::ensure!(self.requests.0.is_empty(), "not written yet");
        Ok(Selection::cpu_clock())
    }
}
