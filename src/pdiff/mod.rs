//! The command line of `pdiff`.

mod gate;
mod reading;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use perfpipe_reporter::diff::Side;

use self::gate::{Gate, GateArgs};
use self::reading::Reading;
use crate::args::filters::FilterArgs;
use crate::shell::{self, Messages, Status};

const EXAMPLES: &str = "\
Examples:
  pdiff run --runs 10 --fail-above 5% './app-old input' './app-new input'
  pdiff --base old/*.named --new new/*.named --fail-above 5% --flamegraph diff.svg
  pdiff --base old/*.named --new new/*.named --budget parse=2% --format markdown

Exit status: 0 for a pass, 1 for a regression, 2 for trouble, 3 if inconclusive.
Without --fail-above or --budget nothing is checked, and the status is 0 or 2.";

/// Compare two sets of profiles, and fail a job if the new ones are slower
#[derive(clap::Parser)]
#[command(name = "pdiff", version, propagate_version = true, after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// The runs before the change: one named stream or folded file for each
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    base: Vec<PathBuf>,
    /// The runs after it
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    new: Vec<PathBuf>,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    filters: FilterArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Record two commands in turns, and compare them
    Run(run::RunArgs),
}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |args: Args| match &args.command {
        Some(Command::Run(args)) => run::record_and_compare(args),
        None => compare_files(&args),
    })
}

fn compare_files(args: &Args) -> anyhow::Result<Status> {
    let messages = Messages::new("pdiff", args.gate.quiet);
    let paths = [&args.base[..], &args.new].concat();
    if paths.iter().filter(|path| path.as_os_str() == "-").count() > 1 {
        bail!("standard input can be only one of the runs: give the others as files");
    }
    let inputs =
        |path| args.filters.inputs(std::slice::from_ref(path), "pdiff --base FILE… --new FILE…");
    let runs = paths.iter().map(inputs).collect::<Result<Vec<_>, _>>()?;
    let gate = Gate::new(&args.gate, &messages)?;
    let mut reading = Reading::new(args.filters.filter(), &messages);
    for (number, inputs) in runs.iter().enumerate() {
        let side = if number < args.base.len() { Side::Base } else { Side::New };
        // A part that is still being written is no whole run.
        for input in inputs.iter_parts().filter(|it| !matches!(it, Ok((_, true)))) {
            reading.add_file(side, input?.0)?;
        }
    }
    gate.decide(reading)
}
