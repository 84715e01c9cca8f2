//! The command line of `pdiff`.

use std::process::ExitCode;

use crate::shell::{self, Status};

/// pdiff
#[derive(clap::Parser)]
#[command(name = "pdiff", version)]
pub struct Args {}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |Args {}| anyhow::bail!("not written yet"))
}
