//! `pdiff run`: records two commands in turns, through `pcollect` and `psym`.

use std::fs::{self, File};
use std::io::Seek;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use perfpipe_profile::Filter;
use perfpipe_reporter::diff::Side;

use super::gate::{Gate, GateArgs};
use super::reading::Reading;
use crate::shell::{Messages, Status};

const EXAMPLES: &str = "\
Examples:
  pdiff run --fail-above 5% './app-old input' './app-new input'
  pdiff run --runs 20 --warmup 1 --keep runs --off-cpu 'old/app' 'new/app'

Each command is run by `sh -c`, with no standard input. One that fails gives status 2.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct RunArgs {
    /// The command before the change
    #[arg(value_name = "BASE COMMAND")]
    base_command: String,
    /// The command after it
    #[arg(value_name = "NEW COMMAND")]
    new_command: String,
    /// How often to run each
    #[arg(short, long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Run each this often first, and leave those runs out
    #[arg(long, value_name = "N", default_value_t = 0)]
    warmup: u32,
    /// The event to sample
    #[arg(short, long, value_name = "EVENT", default_value = "cpu-clock")]
    event: String,
    /// Samples a second
    #[arg(short = 'F', long, value_name = "HZ", default_value = "3999", conflicts_with = "count")]
    freq: String,
    /// Take a sample after this many events instead
    #[arg(short, long, value_name = "N")]
    count: Option<String>,
    /// Compare wall time: add the time that threads were blocked or waited for a CPU
    #[arg(long)]
    off_cpu: bool,
    /// Write the commands' standard output to this file, which each run starts anew
    #[arg(long, value_name = "FILE")]
    command_output: Option<PathBuf>,
    /// Keep the runs in this folder, as base-1.named, new-1.named and so on
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    #[command(flatten)]
    gate: GateArgs,
}

pub(super) fn record_and_compare(args: &RunArgs) -> anyhow::Result<Status> {
    let messages = Messages::new("pdiff", args.gate.quiet);
    if let Some(folder) = &args.keep {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        if folder.join("base-1.named").exists() {
            bail!(
                "{} has earlier runs, which would be mixed with these: remove them",
                folder.display()
            );
        }
    }
    let gate = Gate::new(&args.gate, &messages)?;
    let mut reading = Reading::new(Filter::default(), &messages);
    let sides = [(Side::Base, "base", &args.base_command), (Side::New, "new", &args.new_command)];
    for _ in 0..args.warmup {
        for (_, label, command) in sides {
            args.record(command, &nameless_file()?).context(format!("{label} warm-up"))?;
        }
    }
    for turn in 1..=args.runs {
        for (side, label, command) in sides {
            let name = format!("{label} run {turn} of {}", args.runs);
            if messages.shows_progress() {
                messages.note(&name);
            }
            let mut stream = args.stream_file(label, turn)?;
            args.record(command, &stream).with_context(|| name.clone())?;
            stream.rewind()?;
            reading.add_stream(side, stream, &name)?;
        }
    }
    gate.decide(reading)
}

impl RunArgs {
    fn stream_file(&self, label: &str, turn: u32) -> anyhow::Result<File> {
        let Some(folder) = &self.keep else { return nameless_file() };
        let path = folder.join(format!("{label}-{turn}.named"));
        let file = File::options().read(true).write(true).create(true).truncate(true).open(&path);
        file.with_context(|| format!("cannot write to {}", path.display()))
    }

    /// The raw stream, which holds the command's memory, goes only through a pipe.
    fn record(&self, command: &str, stream: &File) -> anyhow::Result<()> {
        let mut psym = sibling("psym");
        psym.arg("-q").stdin(Stdio::piped()).stdout(stream.try_clone()?);
        let mut psym = psym.spawn().context("cannot start psym: install it beside pdiff")?;
        let pipe = psym.stdin.take().context("psym has no input")?;
        let recorded = self.pcollect(command).stdin(Stdio::null()).stdout(pipe).status();
        let named = psym.wait()?;
        match recorded.context("cannot start pcollect: install it beside pdiff")?.code() {
            Some(0) if named.success() => Ok(()),
            Some(0) => bail!("psym failed ({named})"),
            Some(125) | None => bail!("pcollect could not record `{command}`"),
            Some(status) => {
                bail!("`{command}` failed with status {status}, so nothing is compared")
            }
        }
    }

    fn pcollect(&self, command: &str) -> Command {
        let mut pcollect = sibling("pcollect");
        pcollect.args(["-q", "-e", &self.event]);
        pcollect.args(self.count.as_ref().map_or(["-F", &self.freq], |count| ["-c", count]));
        pcollect.args(self.off_cpu.then_some("--off-cpu"));
        if let Some(path) = &self.command_output {
            pcollect.arg("--command-output").arg(path);
        }
        pcollect.args(["--", "sh", "-c", command]);
        pcollect
    }
}

/// It has no name, so that even a killed run leaves nothing behind.
fn nameless_file() -> anyhow::Result<File> {
    tempfile::tempfile().context("cannot create a temporary file: set TMPDIR, or use --keep")
}

/// The tool that was installed with this one, or else the one on the path.
fn sibling(tool: &str) -> Command {
    let beside = std::env::current_exe().ok().map(|own| own.with_file_name(tool));
    Command::new(beside.filter(|path| path.is_file()).unwrap_or(tool.into()))
}
