//! The command line of `perfpipe`, which runs the other tools and does no profiling of its own.

mod files;
mod recording;
mod stage;

use std::path::Path;
use std::process::{ExitCode, Stdio};

use anyhow::ensure;

use crate::args::target::status_like_env;
use crate::args::words::Words;
use crate::shell::{self, Messages, Status};
use files::Files;
use recording::Recording;
use stage::{Pipeline, Stage};

const EXAMPLES: &str = "\
Examples:
  perfpipe -- ./app                    leaves profile.named, profile.svg and profile.html
  perfpipe --sudo --open -- ./app      with the kernel's stacks, and opens the page
  perfpipe --sudo --name postgres --duration 30s -o db
  perfpipe --off-cpu -- ./app          wall time

The exit status is the command's; 125 if a stage fails; 126 or 127 if the command cannot be run.";

/// How many functions are printed.
const HOTTEST: &str = "15";

#[derive(clap::Parser)]
#[command(name = "perfpipe", version, args_override_self = true, after_help = EXAMPLES)]
#[command(
    about = "Record a profile, print its hottest functions, and write a flame graph and a report"
)]
#[command(mut_arg("output", |arg| arg.value_name("NAME").help(
    "Write NAME.named, NAME.svg and NAME.html, and keep an earlier set as .old [default: profile]"
)))]
#[group(skip)]
pub struct Args {
    /// Run only the collector with sudo: the command and the files stay yours
    #[arg(long)]
    sudo: bool,
    /// Open the report in a browser
    #[arg(long)]
    open: bool,
    #[command(flatten)]
    collect: crate::pcollect::Args,
}

/// Runs the tool.
pub fn main() -> ExitCode {
    let words = Words::of_recorder::<Args>();
    shell::run_with(words.joined(), Status::OWN_FAILURE, |args: Args| {
        let messages = Messages::new("perfpipe", args.collect.quiet);
        status_like_env(args.run(words, &messages), &messages)
    })
}

impl Args {
    fn run(&self, mut words: Words, messages: &Messages) -> anyhow::Result<Status> {
        let first = words.rest.first().and_then(|word| word.to_str()).unwrap_or_default();
        ensure!(
            !["report", "annotate"].contains(&first),
            "perfpipe only records: `preport profile.named` reads a profile"
        );
        words.flags.retain(|flag| !["output", "sudo", "open"].contains(&flag.id.as_str()));
        let lists = words.flags.iter().any(|flag| flag.id == "list");
        let uses_sudo = self.sudo && !rustix::process::geteuid().is_root();
        let recording = Recording::new(words, &self.collect, uses_sudo)?;
        if lists {
            return Pipeline(vec![recording.collector]).run();
        }
        let files = Files::new(self.collect.output.as_deref(), messages)?;
        let psym = Stage::tool("psym")?.args(["-q", "-o"]).output(&files.named);
        let readers = readers(&files)?;
        let lines = readers.iter().map(Pipeline::to_string);
        [format!("{recording} | {psym}")].into_iter().chain(lines).for_each(|it| messages.note(it));
        let (mut status, is_saved) = recording.run(&psym, || files.keep_earlier())?;
        if !is_saved {
            return Ok(status);
        }
        for reader in readers {
            if reader.run()? != Status::SUCCESS && status == Status::SUCCESS {
                status = Status::OWN_FAILURE;
            }
        }
        messages.note(format_args!("wrote {}", files.existing().join(", ")));
        if self.open && files.html.exists() {
            open(&files.html, messages);
        }
        Ok(status)
    }
}

/// The pipelines that read the named stream.
fn readers(files: &Files) -> anyhow::Result<Vec<Pipeline>> {
    let reader =
        |tool, args: &[&str]| anyhow::Ok(Stage::tool(tool)?.args(args).args([&files.named]));
    let mut readers = Vec::new();
    // Without the feature, a program of that name is somebody else's.
    if cfg!(feature = "flamegraph") {
        let flamegraph = Stage::tool("flamegraph")?.args(["-o"]).output(&files.svg);
        readers.push(Pipeline(vec![reader("pfold", &["--annotate"])?, flamegraph]));
    }
    readers.push(Pipeline(vec![reader("preport", &["html"])?.args(["-o"]).output(&files.html)]));
    readers.push(Pipeline(vec![reader("preport", &["--limit", HOTTEST])?]));
    Ok(readers)
}

/// The browser is not waited for, and keeps none of this process's pipes open.
fn open(page: &Path, messages: &Messages) {
    let mut opener = std::process::Command::new("xdg-open");
    opener.arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Err(error) = opener.spawn() {
        messages
            .warn(format_args!("cannot run xdg-open ({error}): open {} by hand", page.display()));
    }
}
