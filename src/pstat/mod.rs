//! The command line of `pstat`.

use std::process::ExitCode;

use crate::shell::{self, Status};

/// pstat
#[derive(clap::Parser)]
#[command(name = "pstat", version)]
pub struct Args {}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |Args {}| anyhow::bail!("not written yet"))
}
