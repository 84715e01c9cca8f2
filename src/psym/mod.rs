//! The command line of `psym`.

use std::process::ExitCode;

use crate::shell::{self, Status};

/// psym
#[derive(clap::Parser)]
#[command(name = "psym", version)]
pub struct Args {}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |Args {}| anyhow::bail!("not written yet"))
}
