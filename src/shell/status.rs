//! Turns a tool's outcome into a message and an exit status, in one place.

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use super::{Messages, memory};

/// How a tool ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u8);

impl Status {
    /// All went well.
    pub const SUCCESS: Self = Self(0);
    /// A check that the user asked for failed.
    pub const CHECK_FAILED: Self = Self(1);
    /// Bad usage, or bad or cut-off input.
    pub const TROUBLE: Self = Self(2);
    /// A check could not be settled.
    pub const INCONCLUSIVE: Self = Self(3);
    /// The failure of a tool that runs a command, kept apart from that command's statuses.
    pub const OWN_FAILURE: Self = Self(125);
}

/// Parses the command line and runs `body`. Bad usage and errors end with `failure`.
pub fn run<A: clap::Parser>(
    failure: Status,
    body: impl FnOnce(A) -> anyhow::Result<Status>,
) -> ExitCode {
    run_with(std::env::args_os().collect(), failure, body)
}

/// The same for the command line `words`.
pub fn run_with<A: clap::Parser>(
    words: Vec<OsString>,
    failure: Status,
    body: impl FnOnce(A) -> anyhow::Result<Status>,
) -> ExitCode {
    memory::prepare(A::command().get_name(), failure);
    let status = match A::try_parse_from(words).map(body) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) if is_closed_pipe(&error) => Status::SUCCESS,
        Ok(Err(error)) => {
            Messages::new(A::command().get_name(), false).warn(format_args!("{error:#}"));
            failure
        }
        Err(usage) => {
            // Help that nobody reads to the end is no failure.
            let _ = usage.print();
            if usage.use_stderr() { failure } else { Status::SUCCESS }
        }
    };
    ExitCode::from(status.0)
}

/// Whether `error` comes from writing to a pipe whose reader has gone. A library's error must
/// give the `io::Error` as its source, or be one: a transparent wrapper hides it.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
