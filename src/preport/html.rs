//! The command line of `preport html`.

use std::path::PathBuf;

use perfpipe_profile::Scan;
use perfpipe_reporter::html::Report;

use super::common::InputArgs;
use crate::args::filters::scan_inputs;
use crate::shell::{Content, Output, Status};

const EXAMPLES: &str = "\
Examples:
  pcollect -- ./app | psym | preport html -o report.html
  preport html --source app.named -o report.html
  preport html --title 'Nightly build' part-*.named > report.html";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Write to this file and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The page's title
    #[arg(long, value_name = "TEXT", default_value = "Profile")]
    title: String,
    /// Put the hot lines of source in the page, for all who read it to see
    #[arg(long)]
    source: bool,
    /// Also look here for source files
    #[arg(long, value_name = "DIR", requires = "source")]
    source_dir: Vec<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let messages = args.input.messages();
    let example = "pcollect -- COMMAND | psym | preport html > report.html";
    let inputs = args.input.inputs()?;
    // The page is text, but of no more use on a terminal than a binary file is.
    let mut output = Output::new(args.output.as_deref(), Content::Binary(example), &messages)?;
    let mut report =
        if args.source { Report::with_source(args.source_dir) } else { Report::default() };
    let scan = Scan::new(&args.input.filters.filter());
    let summary = scan_inputs(&inputs, scan, &mut report, &messages)?;
    report.write(&args.title, &summary, &mut output)?.iter().for_each(|note| messages.note(note));
    output.finish(messages.status_of(&summary.ledger))
}
