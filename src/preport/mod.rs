//! The command line of `preport`.

pub mod format;

use std::process::ExitCode;

use crate::shell::{self, Status};

/// preport
#[derive(clap::Parser)]
#[command(name = "preport", version)]
pub struct Args {}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |Args {}| anyhow::bail!("not written yet"))
}
