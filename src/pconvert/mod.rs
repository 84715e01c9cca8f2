//! The command line of `pconvert`.

use std::process::ExitCode;

use crate::shell::{self, Status};

/// pconvert
#[derive(clap::Parser)]
#[command(name = "pconvert", version)]
pub struct Args {}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |Args {}| anyhow::bail!("not written yet"))
}
