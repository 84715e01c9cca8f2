//! The command line of `pcollect`.

pub(crate) mod events;

use std::process::ExitCode;

use crate::shell::{self, Status};

/// pcollect
#[derive(clap::Parser)]
#[command(name = "pcollect", version)]
pub struct Args {}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, |Args {}| anyhow::bail!("not written yet"))
}
