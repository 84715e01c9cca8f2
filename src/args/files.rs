//! perf's way to name an input.

use std::path::PathBuf;

/// `-i FILE`, which means the same as `FILE`.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct PerfInput {
    #[arg(short, long, value_name = "FILE", hide = true)]
    input: Vec<PathBuf>,
}

impl PerfInput {
    /// These inputs, and then `files`.
    pub(crate) fn and(&self, files: &[PathBuf]) -> Vec<PathBuf> {
        [&self.input, files].concat()
    }
}
