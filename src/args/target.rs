//! The flags that say what to watch, which `pstat` shares.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::Context;
use perfpipe_collector::target::{Command, CommandOutput, Run, Target, cpus};

use crate::shell::{Messages, Status};

const TASKS: [&str; 5] = ["pids", "tids", "names", "users", "children"];

/// The target, and the command.
#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub(crate) struct TargetArgs {
    /// Watch everything on all CPUs
    #[arg(short = 'a', long = "all-cpus", conflicts_with_all = TASKS)]
    all: bool,
    /// Watch these running processes, and what they start
    #[arg(short = 'p', long = "pid", value_name = "PID,...", value_parser = ids)]
    pids: Vec<List>,
    /// Watch these running threads, and what they start
    #[arg(short = 't', long = "tid", value_name = "TID,...", value_parser = ids)]
    tids: Vec<List>,
    /// Watch the processes with these names, also those that start later; names take * and ?
    #[arg(long = "name", value_name = "NAME,...", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["pids", "tids"])]
    names: Vec<String>,
    /// Watch the processes of these users, also those that start later; with --name, only those
    #[arg(
        short = 'u',
        long = "user",
        alias = "uid",
        value_name = "USER,...",
        value_delimiter = ','
    )]
    #[arg(conflicts_with_all = ["pids", "tids"])]
    users: Vec<String>,
    /// With -p, --name or -u, also watch the children that run already, and theirs
    #[arg(long, conflicts_with = "tids")]
    children: bool,
    /// Watch everything on these CPUs, such as 0-3,8; with another target, only what runs there
    #[arg(short = 'C', long = "cpu", value_name = "LIST", value_parser = cpu_list)]
    cpus: Vec<List>,
    /// Watch these cgroups, given by name or by folder
    #[arg(short = 'G', long = "cgroup", value_name = "CGROUP,...", value_delimiter = ',')]
    #[arg(conflicts_with_all = TASKS)]
    cgroups: Vec<PathBuf>,
    /// The command to run and watch; with another target, it only bounds the time
    #[arg(trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    pub(crate) command: Vec<OsString>,
}

/// The numbers in one argument.
#[derive(Clone)]
struct List(Vec<u32>);

/// Spaces and line ends separate too, as `pidof` and `pgrep` print them.
fn ids(text: &str) -> Result<List, String> {
    let words = text.split([',', ' ', '\n']).filter(|word| !word.is_empty());
    let id = |word: &str| word.parse().ok().filter(|id| (1..=i32::MAX as u32).contains(id));
    let ids: Option<Vec<u32>> = words.map(id).collect();
    ids.filter(|ids| !ids.is_empty()).map(List).ok_or("expected ids, such as 812,1044".to_owned())
}

fn cpu_list(text: &str) -> Result<List, String> {
    let cpus = cpus::parse(text)?;
    if cpus.is_empty() { Err("the list is empty".to_owned()) } else { Ok(List(cpus)) }
}

fn joined(lists: &[List]) -> Vec<u32> {
    lists.iter().flat_map(|list| &list.0).copied().collect()
}

/// `id` knows every source of accounts that the machine has, which a static program cannot.
fn user_id(user: &str) -> anyhow::Result<u32> {
    user.parse().or_else(|_| {
        let output = std::process::Command::new("id").args(["-u", "--", user]).output();
        let output = output.context("cannot run `id`; give -u the user's number")?;
        let id = String::from_utf8_lossy(&output.stdout).trim().parse().ok();
        id.with_context(|| format!("there is no user {user}"))
    })
}

impl TargetArgs {
    pub(crate) fn target(&self) -> anyhow::Result<Target> {
        let mut target = Target::default();
        target.all = self.all;
        target.pids = joined(&self.pids);
        target.tids = joined(&self.tids);
        target.cpus = (!self.cpus.is_empty()).then(|| joined(&self.cpus));
        target.cgroups.clone_from(&self.cgroups);
        target.query.names.clone_from(&self.names);
        target.query.users =
            self.users.iter().map(|user| user_id(user)).collect::<Result<_, _>>()?;
        target.children = self.children;
        Ok(target)
    }

    /// The command's first word.
    pub(crate) fn program(&self) -> Option<&OsStr> {
        self.command.first().map(OsString::as_os_str)
    }

    /// The command's words after the first.
    pub(crate) fn arguments(&self) -> &[OsString] {
        self.command.get(1..).unwrap_or_default()
    }

    /// The run, with the command's stdout going to `output`. `messages` hear if it is stopped.
    pub(crate) fn run(
        &self,
        output: CommandOutput,
        messages: Option<&Messages>,
    ) -> anyhow::Result<Run> {
        let mut run = Run::new(self.target()?, Command::new(self.command.clone(), output))?;
        if let Some(messages) = messages.cloned() {
            run.on_stopped_command(move |advice| messages.note(advice));
        }
        Ok(run)
    }
}

/// Reports a command that cannot be run, with 126 or 127. Any other outcome is passed on.
pub(crate) fn status_like_env(
    outcome: anyhow::Result<Status>,
    messages: &Messages,
) -> anyhow::Result<Status> {
    outcome.or_else(|error| {
        match error.downcast_ref().map(perfpipe_collector::Error::exit_status) {
            Some(status) if status != Status::OWN_FAILURE.0 => {
                messages.warn(format_args!("{error:#}"));
                Ok(Status(status))
            }
            _ => Err(error),
        }
    })
}
