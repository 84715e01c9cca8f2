//! The command line of `pconvert`.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::ArgGroup;
use perfpipe_converter::{ExportFormat, Exporter, ImportFormat, StackForm};
use perfpipe_formats::{InputKind, Ledger};
use perfpipe_profile::{Filter, Scan, ShownFrames};

use crate::args::files::PerfInput;
use crate::args::filters::{FilterArgs, on_hidden_loss, scan_inputs};
use crate::shell::{self, Content, Inputs, Messages, Output, Status, units};

const DEFAULT_STEP: Duration = Duration::from_secs(10);

const EXAMPLES: &str = "\
Examples:
  pconvert --to pprof -o app.pb.gz app.named && go tool pprof -top app.pb.gz
  pconvert --to firefox -o app.json app.named    for profiler.firefox.com
  pconvert --to jsonl app.named | jq -c 'select(.cpu == 0)' | pconvert --from jsonl | pfold
  pconvert --to parquet --step 1m parts -o day.parquet
  pconvert --from pprof cpu.pb.gz | preport";

/// Converts named streams to the formats of other tools, and back
#[derive(clap::Parser)]
#[command(name = "pconvert", version, after_help = EXAMPLES)]
#[command(group(ArgGroup::new("direction").args(["to", "from"]).required(true).multiple(true)))]
#[command(mut_group("FilterArgs", |filters| filters.requires("to")))]
pub struct Args {
    /// The output of psym, or with --from files in that format [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    input: PerfInput,
    /// Write this format instead of a named stream
    #[arg(long, value_name = "FORMAT")]
    to: Option<OutputFormat>,
    /// Read this format instead of named streams
    #[arg(long, value_name = "FORMAT")]
    from: Option<InputFormat>,
    /// With --from folded: the outermost frame is a function, and not a thread's name
    #[arg(long, requires = "from")]
    no_thread: bool,
    /// With --to parquet: add samples up over this long [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = units::seconds)]
    step: Option<Duration>,
    /// With --to parquet: write each stack as one text, `main;parse`, which is much faster to query
    #[arg(long)]
    text_stacks: bool,
    /// Write to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print only warnings and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OutputFormat {
    /// For go tool pprof, Pyroscope and Parca
    Pprof,
    /// For the Firefox Profiler
    Firefox,
    /// For speedscope
    Speedscope,
    /// One JSON object for each record, with nothing left out
    Jsonl,
    /// Sums for each --step, for DuckDB, Spark and other query engines
    Parquet,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum InputFormat {
    /// What --to jsonl writes, or some of its lines
    Jsonl,
    /// Lines such as `thread;main;parse 12`
    Folded,
    /// A profile for pprof, from any tool
    Pprof,
    /// A query's result with the columns stack and weight, as files or a folder
    Parquet,
}

impl Args {
    fn target(&self) -> Option<ExportFormat> {
        self.to.map(|to| match to {
            OutputFormat::Pprof => ExportFormat::Pprof,
            OutputFormat::Firefox => ExportFormat::Firefox,
            OutputFormat::Speedscope => ExportFormat::Speedscope,
            OutputFormat::Jsonl => ExportFormat::Jsonl,
            OutputFormat::Parquet => ExportFormat::Parquet {
                step_ns: self.step.unwrap_or(DEFAULT_STEP).as_nanos() as u64,
                stacks: if self.text_stacks { StackForm::Text } else { StackForm::List },
                shows_loss: !self.filters.filter().looks_into_samples(),
            },
        })
    }

    fn source(&self) -> Option<ImportFormat> {
        self.from.map(|from| match from {
            InputFormat::Jsonl => ImportFormat::Jsonl,
            InputFormat::Folded if self.no_thread => ImportFormat::FoldedWithoutThreads,
            InputFormat::Folded => ImportFormat::Folded,
            InputFormat::Pprof => ImportFormat::Pprof,
            InputFormat::Parquet => ImportFormat::Parquet,
        })
    }

    /// JSON Lines are for keeping everything, idle samples and all frames included.
    fn filter(&self) -> Filter {
        let mut filter = self.filters.filter();
        if self.target() == Some(ExportFormat::Jsonl) {
            filter.idle = true;
            if filter.edits.shown == ShownFrames::Usual {
                filter.edits.shown = ShownFrames::All;
            }
        }
        filter
    }
}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, run)
}

fn run(args: Args) -> anyhow::Result<Status> {
    let messages = Messages::new("pconvert", args.quiet);
    let has_steps = matches!(args.target(), Some(ExportFormat::Parquet { step_ns: 1000.., .. }));
    ensure!(has_steps || args.step.is_none(), "--step needs --to parquet, and at least 1us");
    ensure!(has_steps || !args.text_stacks, "--text-stacks needs --to parquet");
    let (files, example) = (args.input.and(&args.files), "psym app.raw | pconvert --to jsonl");
    let inputs = match args.source() {
        None => args.filters.inputs(&files, example)?,
        Some(ImportFormat::Parquet) => Inputs::new(&parquet_files(&files)?, example)?,
        Some(_) => Inputs::new(&files, example)?,
    };
    let content = match args.target() {
        None => Content::NamedStream("pconvert --from FORMAT FILE | pfold"),
        Some(ExportFormat::Pprof) => Content::Binary("pconvert --to pprof FILE > profile.pb.gz"),
        Some(ExportFormat::Parquet { .. }) => {
            Content::Binary("pconvert --to parquet FILE > profile.parquet")
        }
        Some(ExportFormat::Firefox | ExportFormat::Speedscope | ExportFormat::Jsonl) => {
            Content::Document
        }
    };
    let mut output = Output::new(args.output.as_deref(), content, &messages)?;
    let ledger = match (args.target(), args.source()) {
        (Some(target), _) => export(&args, target, &inputs, &mut output, &messages)?,
        (None, Some(source)) => import(source, &inputs, &mut output, &messages)?,
        (None, None) => bail!("give --to or --from"),
    };
    output.finish(messages.status_of(&ledger))
}

/// `paths`, with each folder replaced by the Parquet files in it.
fn parquet_files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for path in paths {
        if !path.is_dir() {
            all.push(path.clone());
            continue;
        }
        let mut files = shell::files_in(path)?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "parquet"));
        ensure!(!files.is_empty(), "the folder {} has no .parquet file", path.display());
        all.extend(files);
    }
    Ok(all)
}

fn export(
    args: &Args,
    target: ExportFormat,
    inputs: &Inputs,
    output: &mut Output,
    messages: &Messages,
) -> anyhow::Result<Ledger> {
    let (mut scan, mut exporter) = (Scan::new(&args.filter()), Exporter::new(target, output));
    let summary = if let Some(source) = args.source() {
        let mut named = tempfile::spooled_tempfile(16 << 20);
        import(source, inputs, &mut named, messages)?;
        named.rewind()?;
        scan.read(named, &mut exporter)?;
        let summary = scan.finish();
        summary.unmatched.iter().for_each(|line| messages.warn(line));
        summary
    } else {
        scan_inputs(inputs, scan, &mut exporter, messages)?
    };
    let shows_loss = target == ExportFormat::Jsonl || !args.filter().looks_into_samples();
    exporter.finish(&summary, shows_loss)?;
    if !shows_loss && summary.measures.iter().any(|measure| measure.lost_period > 0) {
        messages.note(on_hidden_loss(summary.ledger.lost));
    }
    if summary.shown == 0 || summary.filtered + summary.edited > 0 {
        messages.note(format_args!("kept {summary}"));
    }
    Ok(summary.ledger)
}

fn import(
    source: ImportFormat,
    inputs: &Inputs,
    output: &mut impl Write,
    messages: &Messages,
) -> anyhow::Result<Ledger> {
    let mut total = Ledger::default();
    for input in inputs.iter() {
        let mut input = input?;
        let (name, kind) = (input.name.clone(), input.kind);
        match kind {
            InputKind::Named => bail!("{name} is {kind} already: leave out --from"),
            InputKind::Raw | InputKind::PerfData => bail!("{name} is {kind}: give it to psym"),
            InputKind::Empty => bail!("{name} is empty: if it is a pipe, see the stage before"),
            _ => {}
        }
        let ledger =
            perfpipe_converter::import(source, &mut input, &mut *output).context(name.clone())?;
        // Those of JSON Lines were said when the recording was made.
        let notices = ledger.notices.iter().filter(|_| source != ImportFormat::Jsonl);
        notices.for_each(|notice| messages.note(format_args!("{name}: {notice}")));
        total.merge(&ledger);
    }
    Ok(total)
}
