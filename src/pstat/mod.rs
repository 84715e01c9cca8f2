//! The command line of `pstat`.

mod printer;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, ensure};
use perfpipe_collector::count::{self, Settings, Split};
use perfpipe_collector::events::Selection;
use perfpipe_collector::target::{CommandOutput, Target};
use printer::Printer;

use crate::args::events::NamedEventArgs;
use crate::args::format::Format;
use crate::args::target::{TargetArgs, status_like_env};
use crate::args::words::Words;
use crate::shell::{self, Messages, Status, units};

const EXAMPLES: &str = "\
Examples:
  pstat -- make                                the usual counts for a command and its children
  pstat -r 10 -e cycles,instructions -- ./app  means over ten runs, with their spread
  pstat -a -I 1s --per-cpu                     each CPU, every second, until Ctrl-C
  pstat -p 1234 --per-thread --duration 5      each thread of a running process
  pstat -e 'syscalls:sys_enter_*' -- ls        system calls by name
  pstat --format json -o counts.json -- ./app  for scripts

The exit status is the command's; 125 if pstat fails, 126 or 127 if the command cannot be run.";

/// What follows the clock in perf's default set.
const DEFAULT_EVENTS: &str =
    "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";

/// What each `-d` adds.
const DETAILS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// Counts events for a command, running processes, CPUs or cgroups
#[derive(clap::Parser)]
#[command(name = "pstat", version, after_help = EXAMPLES)]
pub struct Args {
    /// Run the command N times, and show means with their spread
    #[arg(short, long, value_name = "N", default_value_t = 1, hide_default_value = true)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    #[arg(conflicts_with_all = ["interval", "per_thread"])]
    repeat: u32,
    /// Show the counts of each interval, such as 500ms
    #[arg(short = 'I', long, alias = "interval-print", value_name = "TIME", value_parser = units::duration)]
    interval: Option<Duration>,
    /// Stop counting after this long; a bare number is seconds
    #[arg(long, value_name = "TIME", value_parser = units::seconds)]
    duration: Option<Duration>,
    /// Start counting only after this long, such as 500ms
    #[arg(short = 'D', long, value_name = "TIME", value_parser = units::duration)]
    delay: Option<Duration>,
    /// Show each CPU's counts
    #[arg(short = 'A', long, alias = "no-aggr", conflicts_with = "per_thread")]
    per_cpu: bool,
    /// Show each thread's counts
    #[arg(long)]
    per_thread: bool,
    /// Leave out the threads and children that the target starts
    #[arg(short = 'i', long)]
    no_inherit: bool,
    /// Add cache events; twice and three times for more
    #[arg(short, long, action = clap::ArgAction::Count)]
    detailed: u8,
    /// Write the table to FILE, or to stdout for -, and not to stderr
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The table's format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// perf's way to ask for CSV
    #[arg(short = 'x', long, hide = true, value_name = "SEPARATOR", conflicts_with = "format")]
    field_separator: Option<String>,
    /// perf's way to ask for JSON
    #[arg(short, long, hide = true, conflicts_with_all = ["format", "field_separator"])]
    json: bool,
    /// Print no notices
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    events: NamedEventArgs,
    #[command(flatten)]
    target: TargetArgs,
}

/// Runs the tool.
pub fn main() -> ExitCode {
    let words = Words::new::<Args>(std::env::args_os().skip(1)).joined();
    shell::run_with(words, Status::OWN_FAILURE, |args: Args| {
        let messages = Messages::new("pstat", args.quiet);
        status_like_env(args.run(&messages), &messages)
    })
}

impl Args {
    fn run(&self, messages: &Messages) -> anyhow::Result<Status> {
        let (settings, format) = (self.settings()?, self.format()?);
        let mut printer = Printer::new(self.output.as_deref(), format, &settings, messages)?;
        // A script that reads JSON or CSV from stderr must find nothing else there.
        let is_data_on_stderr = self.output.is_none() && format != Format::Text;
        let mut run =
            self.target.run(CommandOutput::Stdout, (!is_data_on_stderr).then_some(messages))?;
        let selection = self.selection(run.target())?;
        let say = |notice: &str| {
            if !is_data_on_stderr {
                messages.note(notice)
            }
        };
        selection.notices.iter().for_each(|notice| say(notice));
        let outcome =
            count::count(&mut run, &selection, &settings, &mut |report| printer.show(report), &say);
        let status = outcome.inspect_err(|_| run.abandon(&|fate| messages.warn(fate)))?;
        printer.finish()?;
        Ok(Status(status))
    }

    fn format(&self) -> anyhow::Result<Format> {
        match self.field_separator.as_deref() {
            None => Ok(if self.json { Format::Json } else { self.format }),
            Some(",") => Ok(Format::Csv),
            Some(_) => bail!("the only separator is a comma: use --format csv, or --format json"),
        }
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        let ends_by_itself = self.target.program().is_some() || self.duration.is_some();
        ensure!(self.repeat == 1 || ends_by_itself, "-r needs a command to repeat, or --duration");
        ensure!(
            self.interval.is_none_or(|time| time >= SHORTEST_INTERVAL),
            "-I must be at least 1ms"
        );
        ensure!(
            !(self.per_thread && self.interval.is_some() && self.target.target()?.is_command()),
            "a command's threads give their counts only as they exit; for -I, start it and use -p"
        );
        let mut settings = Settings::default();
        settings.split = match (self.per_cpu, self.per_thread) {
            (true, _) => Split::Cpu,
            (_, true) => Split::Thread,
            _ => Split::None,
        };
        (settings.delay, settings.duration) = (self.delay, self.duration);
        (settings.interval, settings.repeats) = (self.interval, self.repeat - 1);
        settings.no_inherit = self.no_inherit;
        Ok(settings)
    }

    fn selection(&self, target: &Target) -> anyhow::Result<Selection> {
        let tasks = [&target.processes()[..], &target.tids].concat();
        let mut resolver = self.events.resolver(&tasks, self.target.program())?;
        if resolver.is_empty() {
            let clock =
                if target.is_cpu_wide() && !self.per_thread { "cpu-clock" } else { "task-clock" };
            resolver.add(&format!("{clock},{DEFAULT_EVENTS}"), &[])?;
        }
        for events in DETAILS.iter().take(self.detailed.into()) {
            resolver.add(events, &[])?;
        }
        Ok(resolver.finish_for_counting())
    }
}
