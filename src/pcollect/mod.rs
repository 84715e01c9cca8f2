//! The command line of `pcollect`.

mod sampling;

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use perfpipe_binary::{Binary, Image};
use perfpipe_collector::record::{Recorder, Settings, Summary};
use perfpipe_collector::target::{CommandOutput, Run};
use perfpipe_formats::Label;
use perfpipe_formats::text::counted;

use crate::args::private::PrivateArgs;
use crate::args::words::Words;
use crate::args::{events, target};
use crate::shell::{self, Content, Messages, Output, Status};

const PIPELINE: &str = "pcollect -- COMMAND | psym | pfold | flamegraph > out.svg";

const EXAMPLES: &str = "\
Examples:
  pcollect -- ./app | psym | pfold | flamegraph > out.svg
  sudo pcollect -a | psym | pfold | flamegraph > out.svg     until Ctrl-C
  pcollect -p 1234 --duration 30s | psym -o app.named
  sudo pcollect --name postgres | psym -o db.named           also those that start later
  sudo pcollect --off-cpu -- ./app | psym | pfold            wall time
  sudo pcollect -e syscalls:sys_enter_read -g -- ./app | psym | preport hist --by count

A raw stream holds stack memory, and so can hold secrets: share what psym makes of it.
The exit status is the command's; 125 for pcollect's own failure; 126 or 127 if it cannot be run.";

/// Sample a command, running processes or the whole machine, and write a raw stream for psym
#[derive(clap::Parser)]
#[command(name = "pcollect", version, args_override_self = true, after_help = EXAMPLES)]
pub struct Args {
    /// Write the stream here, not to stdout; %h, %p and %q{VAR} become the host, pid and variable
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// Send the command's stdout here [default: stderr, when the stream is on stdout]
    #[arg(long, value_name = "FILE")]
    command_output: Option<PathBuf>,
    /// Embed the files that psym needs, to name the stream later or on another machine
    #[arg(long)]
    self_contained: bool,
    /// Attach a label to the recording, to filter and group by later
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<Label>,
    /// Stop when stdin ends, for a script that cannot send a signal, as under sudo
    #[arg(long, conflicts_with = "command")]
    until_eof: bool,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
    #[command(flatten)]
    pub(crate) target: target::TargetArgs,
    #[command(flatten)]
    events: events::EventArgs,
    #[command(flatten)]
    sampling: sampling::SamplingArgs,
    #[command(flatten)]
    private: PrivateArgs,
}

/// Reads the command line in a raw stream's header. Gives the number of its words that precede the
/// command's arguments, and what it asks to keep.
pub(crate) fn parse_recorded(words: &[String]) -> Option<(usize, PrivateArgs)> {
    let args = <Args as clap::Parser>::try_parse_from(words).ok()?;
    Some((words.len() - args.target.arguments().len(), args.private))
}

fn label(text: &str) -> Result<Label, String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    let (key, value) = pair.ok_or("expected KEY=VALUE")?;
    Ok(Label { key: key.to_owned(), value: value.to_owned() })
}

/// Runs the tool.
pub fn main() -> ExitCode {
    let words = Words::of_recorder::<Args>().joined();
    shell::run_with(words.clone(), Status::OWN_FAILURE, |args: Args| {
        let messages = Messages::new("pcollect", args.quiet);
        target::status_like_env(args.run(&words, &messages), &messages)
    })
}

impl Args {
    fn run(&self, words: &[OsString], messages: &Messages) -> anyhow::Result<Status> {
        if let Some(status) = self.events.list(messages)? {
            return Ok(status);
        }
        let output = Output::new(self.output.as_deref(), Content::RawStream(PIPELINE), messages)?;
        let is_on_stdout = output.file().is_some_and(is_stdout);
        let is_saved = output.file().is_none_or(|file| file.metadata().is_ok_and(|m| m.is_file()));
        let target = self.target.target()?;
        let selection = self
            .events
            .resolve(&[target.processes(), target.tids].concat(), self.target.program())?;
        let mut run = self.target.run(self.command_output(is_on_stdout)?, Some(messages))?;
        if self.until_eof {
            run.end_with_stdin()?;
        }
        let mut recorder = Recorder::open(&mut run, selection, self.settings(words, is_saved))?;
        if messages.shows_progress() && self.target.program().is_none() && !self.sampling.is_timed()
        {
            messages.note("recording; Ctrl-C stops it");
        }
        let recorded = record(&mut recorder, &mut run, output, messages);
        if is_on_stdout {
            // The next stage can finish while the events close and the command runs on.
            rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
        }
        drop(recorder);
        let summary = recorded.inspect_err(|_| run.abandon(&|line| messages.warn(line)))?;
        if is_saved {
            let samples = counted(summary.samples, "sample");
            messages.note(format_args!("recorded {samples}, and lost {}", summary.lost));
        }
        Ok(Status(run.finish(&|line| messages.note(line))))
    }

    pub(crate) fn command_output(&self, is_on_stdout: bool) -> anyhow::Result<CommandOutput> {
        let Some(pattern) = &self.command_output else {
            return Ok(if is_on_stdout { CommandOutput::Stderr } else { CommandOutput::Stdout });
        };
        let path = shell::expand_pattern(pattern, &[])?;
        let file = File::create(&path);
        let file = file.with_context(|| format!("cannot write to {}", path.display()))?;
        Ok(CommandOutput::File(file))
    }

    fn settings(&self, words: &[OsString], to_file: bool) -> Settings {
        let mut settings = self.sampling.settings();
        settings.to_file = to_file;
        settings.arguments = self.private.args;
        settings.labels.clone_from(&self.label);
        settings.command_line =
            words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        if self.self_contained {
            settings.self_contained = Some(Box::new(debug_files));
        }
        settings
    }
}

fn record(
    recorder: &mut Recorder,
    run: &mut Run,
    mut output: Output,
    messages: &Messages,
) -> anyhow::Result<Summary> {
    let descriptor = output.file().map(File::try_clone).transpose()?;
    let descriptor = descriptor.as_ref().map(File::as_fd);
    let summary = recorder.record(run, &mut output, descriptor, &|line| messages.note(line))?;
    output.finish(Status::SUCCESS)?;
    Ok(summary)
}

/// The files with debug info for `binary`, which was mapped from `path`.
fn debug_files(binary: &File, path: &Path) -> Vec<PathBuf> {
    let image = binary.try_clone().ok().and_then(|file| Image::from_file(file).ok());
    image.map(|image| Binary::new(image, path, Arc::default()).debug_files()).unwrap_or_default()
}

/// `-o /dev/stdout` counts too, but not `/dev/null`, which the command may share.
fn is_stdout(file: &File) -> bool {
    let stdout = rustix::fs::fstat(std::io::stdout());
    let (Ok(stdout), Ok(file)) = (stdout, file.metadata()) else { return false };
    (stdout.st_dev, stdout.st_ino) == (file.dev(), file.ino()) && !file.file_type().is_char_device()
}
