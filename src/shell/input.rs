//! A tool's `FILE…` arguments, or its standard input.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, IsTerminal};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use anyhow::{Context, bail};
use perfpipe_profile::TimeRange;

use super::input_file::{Input, is_stdin, name, open, remember};
use super::{folder, interrupt};

/// Inputs that are known to exist. They are opened one at a time, since there may be thousands.
pub struct Inputs {
    paths: Vec<PathBuf>,
    /// Those that were found in a folder.
    found: BTreeSet<PathBuf>,
}

impl Inputs {
    /// Checks `paths`, where none means stdin, and sets what Ctrl-C does. `example` is a command
    /// line to suggest when stdin is a terminal.
    pub fn new(paths: &[PathBuf], example: &str) -> anyhow::Result<Self> {
        if paths.is_empty() && io::stdin().is_terminal() {
            bail!("no input: name a file, or use a pipe, as in `{example}`");
        }
        let paths = if paths.is_empty() { vec![PathBuf::from("-")] } else { paths.to_vec() };
        let mut is_fed_by_a_stage = false;
        for path in &paths {
            let metadata = if is_stdin(path) { open(path)?.metadata() } else { fs::metadata(path) };
            let kind = metadata
                .inspect(remember)
                .with_context(|| format!("cannot read {}", name(path)))?
                .file_type();
            if kind.is_dir() {
                bail!("{0} is a directory: name the files in it, as in {0}/*", name(path));
            }
            is_fed_by_a_stage |= kind.is_fifo() || kind.is_socket();
        }
        if is_fed_by_a_stage {
            interrupt::outlive_the_first().context("cannot handle Ctrl-C")?;
        }
        Ok(Self { paths, found: BTreeSet::new() })
    }

    /// The same for named streams. A folder stands for those in it that the range `time` needs.
    pub fn of_streams(
        paths: &[PathBuf],
        time: Option<TimeRange>,
        example: &str,
    ) -> anyhow::Result<Self> {
        let (mut all, mut found) = (Vec::new(), BTreeSet::new());
        for path in paths {
            if path.is_dir() && !is_stdin(path) {
                let streams = folder::streams_in(path, time)?;
                found.extend(streams.iter().cloned());
                all.extend(streams);
            } else {
                all.push(path.clone());
            }
        }
        Ok(Self { found, ..Self::new(&all, example)? })
    }

    /// The paths, with `-` for stdin.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Opens each input in turn.
    pub fn iter(&self) -> impl Iterator<Item = anyhow::Result<Input>> {
        self.paths.iter().map(|path| Input::open(path))
    }

    /// The same, with whether each is a folder's current part, which has no end yet.
    pub fn iter_parts(&self) -> impl Iterator<Item = anyhow::Result<(Input, bool)>> {
        self.iter().zip(&self.paths).map(|(input, path)| {
            input.map(|input| {
                let is_growing = self.found.contains(path) && input.is_being_written();
                (input, is_growing)
            })
        })
    }
}
