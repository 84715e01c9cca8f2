//! The command line of `pfold`.

pub mod filters;

use std::process::ExitCode;

use crate::shell::{self, Status};

/// pfold
#[derive(clap::Parser)]
#[command(name = "pfold", version)]
pub struct Args {}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |Args {}| anyhow::bail!("not written yet"))
}
