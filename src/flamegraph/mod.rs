//! The command line of `flamegraph`.

use std::process::ExitCode;

use crate::shell::{self, Status};

/// flamegraph
#[derive(clap::Parser)]
#[command(name = "flamegraph", version)]
pub struct Args {}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |Args {}| anyhow::bail!("not written yet"))
}
