//! The files of `psym --rotate`. Nothing that befalls one of them ends the recording.

mod finisher;
mod keep;
mod names;
mod packing;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use perfpipe_formats::{End, Header};
use perfpipe_profile::format_date;

use super::stream_file::{CONTENT, StreamFile};
use crate::shell::{Messages, Output, Status, units};
use finisher::Finisher;
use keep::Limit;
use names::Names;

/// How often a new part is tried while nothing can be written.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The flags.
#[derive(clap::Args)]
#[command(next_help_heading = "Rotation", about = None, long_about = None)]
pub(super) struct RotationArgs {
    /// Start a new file after each TIME of the recording; in -o, %n is its number and %t its
    /// start in milliseconds since 1970
    #[arg(long, value_name = "TIME", value_parser = units::seconds, requires = "output")]
    pub(super) rotate: Option<Duration>,
    /// Remove the oldest of these files past an age or a total size, such as 7d or 2G; may be repeated
    #[arg(long, value_name = "LIMIT", value_parser = Limit::parse, requires = "rotate")]
    keep: Vec<Limit>,
    /// Run this shell command for each finished file, with the file as its last argument, or as "$1"
    #[arg(long, value_name = "COMMAND", requires = "rotate")]
    on_rotate: Option<String>,
}

impl RotationArgs {
    pub(super) fn needs_files(&self) -> bool {
        !self.keep.is_empty() || self.on_rotate.is_some()
    }
}

pub(super) struct Parts {
    names: Names,
    limits: Vec<Limit>,
    finisher: Finisher,
    /// `None` between parts, and once a write has failed.
    current: Option<(StreamFile, PathBuf)>,
    outage: Option<Outage>,
    has_lost: bool,
    messages: Messages,
}

/// A time in which nothing could be written.
struct Outage {
    since: String,
    last_try: Instant,
}

impl Parts {
    pub(super) fn new(
        pattern: &Path,
        args: &RotationArgs,
        messages: &Messages,
    ) -> anyhow::Result<Self> {
        let names = Names::new(pattern)?;
        // A folder that cannot be written is better found now than at the first sample.
        Output::at(Some(&names.clone().next(0)), CONTENT, messages)?;
        names.existing().for_each(|(path, _)| packing::remove_draft(&path));
        let finisher = Finisher::new(args.on_rotate.clone(), messages)?;
        let (limits, messages) = (args.keep.clone(), messages.clone());
        Ok(Self { names, limits, finisher, current: None, outage: None, has_lost: false, messages })
    }

    pub(super) fn begin_part(&mut self, header: &Header) {
        if let Err(error) = keep::remove_old_parts(&self.names, &self.limits, &header.host) {
            self.messages.warn(format_args!("--keep: {error:#}"));
        }
        let path = self.names.next(header.wall_start_ns);
        let output = Output::at(Some(&path), CONTENT, &self.messages);
        match output.and_then(|output| Ok(StreamFile::new(output, Some(&path))?)) {
            Ok(file) => self.current = Some((file, path)),
            Err(error) => self.fail(&error),
        }
    }

    pub(super) fn end_part(&mut self, end: &End) {
        let Some((file, path)) = self.current.take() else { return };
        match file.finish(if end.cut.is_empty() { Status::SUCCESS } else { Status::TROUBLE }) {
            Ok(_) => {
                self.outage = None;
                self.finisher.add(path);
            }
            Err(error) => self.fail(&error),
        }
    }

    /// If it is time to try a new part after a failure, what that part is to say.
    pub(super) fn notice_for_retry(&mut self) -> Option<String> {
        let outage = self.outage.as_ref().filter(|_| self.current.is_none())?;
        (outage.last_try.elapsed() >= RETRY_INTERVAL).then(|| {
            format!(
                "the samples from {} to the start of this part could not be written",
                outage.since
            )
        })
    }

    /// Waits for the packing, and for the commands of `--on-rotate`.
    pub(super) fn finish(self, status: Status) -> Status {
        self.finisher.wait();
        if self.has_lost { Status::TROUBLE } else { status }
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.has_lost = true;
        let outage = self.outage.get_or_insert_with(|| {
            self.messages
                .warn(format_args!("{error:#}; samples are lost until a new part can be written"));
            let now_ns = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64);
            Outage { since: format_date(now_ns), last_try: Instant::now() }
        });
        outage.last_try = Instant::now();
        // Dropping a file keeps what it holds, and removes it if that is nothing.
        if let Some((file, path)) = self.current.take() {
            drop(file);
            if path.exists() {
                self.finisher.add(path);
            }
        }
    }
}

impl Write for Parts {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(Err(error)) = self.current.as_mut().map(|(file, _)| file.write_all(bytes)) {
            self.fail(&error.into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
