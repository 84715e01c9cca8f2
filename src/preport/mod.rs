//! The command line of `preport`.

pub mod format;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use perfpipe_formats::Ledger;
use perfpipe_formats::named::{Item, Reader};
use perfpipe_reporter::views::{Limits, Summary};

use crate::shell::{self, Content, Inputs, Messages, Output, Status, units};

/// Read a profile in the terminal
#[derive(clap::Parser)]
#[command(name = "preport", version)]
pub struct Args {
    #[command(subcommand)]
    view: View,
}

#[derive(clap::Subcommand)]
enum View {
    /// The ledger: what was sampled, lost, truncated and left unnamed
    Summary(SummaryArgs),
}

#[derive(clap::Args)]
struct SummaryArgs {
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: format::Format,
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[arg(short, long)]
    quiet: bool,
    #[arg(long, value_parser = units::percent)]
    max_lost: Option<f64>,
    #[arg(long, value_parser = units::percent)]
    max_truncated: Option<f64>,
    #[arg(long, value_parser = units::percent)]
    max_unnamed: Option<f64>,
    #[arg(long)]
    min_samples: Option<u64>,
}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |Args { view }| match view {
        View::Summary(args) => summary(args),
    })
}

fn summary(args: SummaryArgs) -> anyhow::Result<Status> {
    let messages = Messages::new("preport", args.quiet);
    let inputs = Inputs::new(&args.files, "pcollect -- COMMAND | psym | preport summary")?;
    let mut output = Output::new(args.output.as_deref(), Content::Document, &messages)?;
    let (mut summary, mut ledger) = (Summary::default(), Ledger::default());
    for input in inputs.iter() {
        let input = input?;
        let name = input.name.clone();
        let mut reader = Reader::new(input);
        while let Some((item, tables)) = reader.read().with_context(|| name.clone())? {
            if let Item::Start = item {
                summary.start(tables.header());
            }
        }
        ledger.merge(reader.ledger());
    }
    let style = format::style(args.format, output.file());
    summary.table(&ledger).write(&mut output, style)?;
    let mut limits = Limits::default();
    limits.max_lost = args.max_lost;
    limits.max_truncated = args.max_truncated;
    limits.max_unnamed = args.max_unnamed;
    limits.min_samples = args.min_samples;
    let broken = limits.broken_by(&ledger);
    broken.iter().for_each(|line| messages.warn(line));
    match messages.status_of(&ledger) {
        Status::SUCCESS if !broken.is_empty() => output.finish(Status::CHECK_FAILED),
        status => output.finish(status),
    }
}
