//! The command line of `psym`.

mod parts;
mod progress;
mod redact;
mod sink;
mod source;
mod stream_file;

use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use perfpipe_binary::{Binary, DebugSearch, Image};
use perfpipe_symbolizer::{Error, Options, symbolize};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::args::files::PerfInput;
use crate::args::private::PrivateArgs;
use crate::shell::{self, Input, Inputs, Messages, Status};
use parts::RotationArgs;
use redact::Redacting;
use sink::Files;

const EXAMPLES: &str = "\
Examples:
  pcollect -a | psym | pfold | flamegraph > out.svg
  psym run.raw -o run.named            name a saved recording, and keep the result
  psym perf.data | preport             read what perf recorded
  psym --sysroot /mnt/device run.raw | pfold
  pcollect -a | psym --rotate 10m --keep 7d -o '%h-%t.named.zst'

With DEBUGINFOD_URLS set, missing debug info is fetched from those servers.";

/// Unwinds and names the stacks of a raw stream or of perf.data, and writes a named stream
#[derive(clap::Parser)]
#[command(name = "psym", version, after_help = EXAMPLES)]
pub struct Args {
    /// Raw streams or perf.data files; standard input by default
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    input: PerfInput,

    /// Write to FILE, compressed if it ends in .zst or .gz; %h is the host, %p the process id, %q{VAR} an environment variable
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Give inlined calls no frames of their own
    #[arg(long)]
    no_inline: bool,

    /// Also look for debug info in DIR; may be repeated
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,

    /// Look for the profiled machine's files under DIR
    #[arg(long, visible_alias = "symfs", value_name = "DIR")]
    sysroot: Option<PathBuf>,

    /// Take the kernel's lines and inlined calls from FILE
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,

    /// Also fetch the kernel's debug info from DEBUGINFOD_URLS, for its lines and inlined calls
    #[arg(long, conflicts_with = "vmlinux")]
    fetch_vmlinux: bool,

    /// Look up names and unwind on N threads; the output is the same for any N
    /// [default: the cores, up to 16]
    #[arg(short, long, visible_alias = "threads", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,

    /// Print only warnings and errors
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    rotation: RotationArgs,

    #[command(flatten)]
    private: PrivateArgs,
}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, run)
}

fn run(args: Args) -> anyhow::Result<Status> {
    let messages = Messages::new("psym", args.quiet);
    let inputs = Inputs::new(&args.input.and(&args.files), "pcollect -- COMMAND | psym | pfold")?;
    let options = options(&args, &messages)?;
    let mut files = Files::new(args.output.as_deref(), &args.rotation, &messages)?;
    // Each mapped file stays open. With fewer descriptors, those past the limit are reported.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });

    let reading = Arc::new(Mutex::new(None));
    let (name, notices) = (Arc::clone(&reading), messages.clone());
    let search = Arc::clone(&options.search);
    let sources = inputs.paths().to_vec().into_iter().map(move |path| {
        // A failure to open names its file itself.
        let input = Input::open(&path);
        *name.lock().unwrap_or_else(PoisonError::into_inner) =
            input.as_ref().ok().map(|input| input.name.clone());
        let input = input.map_err(io::Error::other)?;
        search.set_live(input.regular_file().is_none());
        let source = source::open(input, &notices)?;
        Ok(Box::new(Redacting::new(source, args.private, &notices)) as _)
    });
    let ledger = symbolize(sources, &mut files, &options).map_err(|error| {
        match (error, reading.lock().unwrap_or_else(PoisonError::into_inner).take()) {
            (Error::Input(error), Some(name)) => anyhow::Error::new(error).context(name),
            (error, _) => error.into(),
        }
    })?;

    messages.note(&ledger);
    if let Some(advice) = ledger.advice() {
        messages.note(advice);
    }
    files.finish(messages.status_of(&ledger))
}

fn options(args: &Args, messages: &Messages) -> anyhow::Result<Options> {
    anyhow::ensure!(
        args.rotation.rotate != Some(Duration::ZERO),
        "--rotate needs a time above zero"
    );
    for folder in args.debug_dir.iter().chain(&args.sysroot) {
        folder
            .read_dir()
            .with_context(|| format!("cannot read the folder {}", folder.display()))?;
    }
    let has_servers = std::env::var_os("DEBUGINFOD_URLS").is_some_and(|urls| !urls.is_empty());
    anyhow::ensure!(
        has_servers || !args.fetch_vmlinux,
        "--fetch-vmlinux needs a server in DEBUGINFOD_URLS"
    );
    let warnings = messages.clone();
    let search = DebugSearch::default()
        .with_debug_dirs(args.debug_dir.iter().cloned())
        .with_sysroot(args.sysroot.clone())
        .with_debuginfod(progress::of_downloads(messages))
        .with_vmlinux_download(args.fetch_vmlinux)
        .with_warnings(move |text| warnings.warn(text));
    let mut options = Options::default();
    options.search = Arc::new(search);
    options.inline = !args.no_inline;
    options.rotate = args.rotation.rotate;
    options.setup.debug_dirs = !args.debug_dir.is_empty() || args.sysroot.is_some();
    options.setup.debuginfod = has_servers;
    options.setup.vmlinux = args.vmlinux.is_some();
    options.threads =
        args.jobs.and_then(|n| NonZeroUsize::new(n.into())).unwrap_or(options.threads);
    if let Some(path) = &args.vmlinux {
        let image = Image::open(path).with_context(|| {
            format!("cannot use {} (a compressed vmlinuz will not do)", path.display())
        })?;
        let binary = Binary::new(image, path, Arc::clone(&options.search));
        options.vmlinux = Some((path.clone(), Arc::new(binary)));
    }
    Ok(options)
}
