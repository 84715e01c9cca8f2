//! The command line of `preport`.

mod common;
mod html;
mod profiles;
mod top;
mod traces;
mod waits;

use std::process::ExitCode;

use crate::shell::{self, Status};

const EXAMPLES: &str = "\
Examples:
  pcollect -- ./app | psym | preport             functions by self and total time
  preport --sort comm,module --hierarchy app.named
  preport tree --callers malloc app.named
  preport annotate parse app.named
  pcollect -a | psym | preport top               a live browser
  pcollect --syscalls -- ./app | psym | preport syscalls
  psym perf.data | preport --format json

`preport VIEW --help` describes a view.";

/// Read a profile in the terminal
///
/// Without a VIEW, lists functions by their own weight (Self) and by that with all they call
/// (Total).
#[derive(clap::Parser)]
#[command(name = "preport", version, propagate_version = true, after_help = EXAMPLES)]
#[command(override_usage = "preport [VIEW] [OPTIONS] [FILE]...")]
#[command(subcommand_value_name = "VIEW", subcommand_help_heading = "Views")]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    view: Option<View>,
    #[command(flatten)]
    report: profiles::ReportArgs,
}

#[derive(clap::Subcommand)]
enum View {
    /// The ledger: what was sampled, lost, truncated and left unnamed
    Summary(profiles::SummaryArgs),
    /// Call trees: top-down, bottom-up, or around one function
    Tree(profiles::TreeArgs),
    /// An interactive browser, for a file or a live pipe
    Top(top::Args),
    /// Each sample, as text that the collapse scripts for perf read
    Script(profiles::ScriptArgs),
    /// A function's source lines and instructions, with their shares
    Annotate(profiles::AnnotateArgs),
    /// Counts of tracepoint or probe hits by their fields
    Hist(traces::HistArgs),
    /// System calls: counts, errors and durations
    Syscalls(traces::SyscallsArgs),
    /// Durations between entry and return probes, nested as a tree
    Latency(traces::LatencyArgs),
    /// Each thread's run time and its waits for a CPU
    Sched(traces::SchedArgs),
    /// Waiting time by function or by lock, with what ended the waits
    Waits(waits::WaitsArgs),
    /// The critical path: what the end of a run had to wait for
    Path(waits::PathArgs),
    /// Cache lines that threads contend for, and false sharing
    C2c(traces::C2cArgs),
    /// One HTML file with a flame graph, a table of functions and a heat map of time
    Html(html::Args),
}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |Args { view, report }| match view {
        None => report.run(),
        Some(View::Summary(args)) => args.run(),
        Some(View::Tree(args)) => args.run(),
        Some(View::Top(args)) => args.run(),
        Some(View::Script(args)) => args.run(),
        Some(View::Annotate(args)) => args.run(),
        Some(View::Hist(args)) => args.run(),
        Some(View::Syscalls(args)) => args.run(),
        Some(View::Latency(args)) => args.run(),
        Some(View::Sched(args)) => args.run(),
        Some(View::Waits(args)) => args.run(),
        Some(View::Path(args)) => args.run(),
        Some(View::C2c(args)) => args.run(),
        Some(View::Html(args)) => html::run(args),
    })
}
