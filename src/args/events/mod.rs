//! The flags that choose events.

mod list;
mod requests;

use std::ffi::OsStr;
use std::path::PathBuf;

use perfpipe_collector::events::{Resolver, SearchPaths, Selection};
use requests::EventRequests;

use crate::args::format::Format;
use crate::shell::{Messages, Status};

/// The events that the user names; `pstat` shares these flags.
#[derive(clap::Args)]
#[command(next_help_heading = "Events")]
pub(crate) struct NamedEventArgs {
    #[command(flatten)]
    requests: EventRequests,
    /// Take the processor vendor's event names from this folder of pmu-events JSON files
    #[arg(long, value_name = "FOLDER", value_hint = clap::ValueHint::DirPath)]
    pmu_events: Option<PathBuf>,
}

impl NamedEventArgs {
    /// A resolver that holds these events. A library's short name means first the one that the
    /// processes `pids` have loaded, or that `program` will load.
    pub(crate) fn resolver(
        &self,
        pids: &[u32],
        program: Option<&OsStr>,
    ) -> anyhow::Result<Resolver> {
        let mut search_paths = SearchPaths::default();
        search_paths.pmu_events.clone_from(&self.pmu_events);
        search_paths.pids = pids.to_vec();
        search_paths.program = program.map(OsStr::to_owned);
        let mut resolver = Resolver::new(search_paths)?;
        for (text, filters) in &self.requests.0 {
            resolver.add(text, filters)?;
        }
        Ok(resolver)
    }
}

/// What `pcollect` records.
#[derive(clap::Args)]
#[command(next_help_heading = "Events")]
pub(crate) struct EventArgs {
    #[command(flatten)]
    named: NamedEventArgs,
    /// Trace every system call's entry and exit, for `preport syscalls`
    #[arg(long)]
    syscalls: bool,
    /// Trace switches, wake-ups and migrations, for `preport sched`
    #[arg(long)]
    sched: bool,
    /// Sample memory accesses with their addresses, for `preport c2c`
    #[arg(long)]
    mem: bool,
    /// List the events that you can open here, or the variables at a probe
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, default_missing_value = "")]
    list: Option<String>,
    /// The format of --list [default: text]
    #[arg(long, value_enum, requires = "list")]
    format: Option<Format>,
}

impl EventArgs {
    /// Carries out `--list`, if it was given.
    pub(crate) fn list(&self, messages: &Messages) -> anyhow::Result<Option<Status>> {
        let Some(pattern) = &self.list else { return Ok(None) };
        let listing = self.named.resolver(&[], None)?.list(pattern)?;
        list::print(&listing, self.format.unwrap_or_default())?;
        listing.omissions.iter().for_each(|omission| messages.note(omission));
        Ok(Some(Status::SUCCESS))
    }

    /// The events to record; see [`NamedEventArgs::resolver`].
    pub(crate) fn resolve(
        &self,
        pids: &[u32],
        program: Option<&OsStr>,
    ) -> anyhow::Result<Selection> {
        let mut resolver = self.named.resolver(pids, program)?;
        if self.syscalls {
            resolver.add_syscalls()?;
        }
        if self.sched {
            resolver.add_sched()?;
        }
        if self.mem {
            resolver.add_mem()?;
        }
        if resolver.is_empty() {
            resolver.add_default()?;
        }
        Ok(resolver.finish_for_recording()?)
    }
}
