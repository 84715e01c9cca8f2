//! A tool's `FILE…` arguments, or its standard input.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, bail};
use perfpipe_formats::InputKind;

use super::interrupt;

/// The device and inode of each of this process's inputs, which no output may replace.
static INODES: Mutex<BTreeSet<(u64, u64)>> = Mutex::new(BTreeSet::new());

fn inodes() -> MutexGuard<'static, BTreeSet<(u64, u64)>> {
    INODES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remember(input: &Metadata) {
    inodes().insert((input.dev(), input.ino()));
}

pub(super) fn is_input(file: &Metadata) -> bool {
    inodes().contains(&(file.dev(), file.ino()))
}

/// Inputs that are known to exist. They are opened one at a time, since there may be thousands.
pub struct Inputs(Vec<PathBuf>);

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
        Ok(Self(paths))
    }

    /// The paths, with `-` for stdin.
    pub fn paths(&self) -> &[PathBuf] {
        &self.0
    }

    /// Opens each input in turn.
    pub fn iter(&self) -> impl Iterator<Item = anyhow::Result<Input>> {
        self.0.iter().map(|path| Input::open(path))
    }
}

/// One open input. It is not buffered.
pub struct Input {
    /// Its name for messages.
    pub name: String,
    /// What its first bytes say that it is.
    pub kind: InputKind,
    bytes: io::Chain<io::Cursor<Vec<u8>>, File>,
}

impl Input {
    /// Opens `path`, or stdin for `-`, and waits for the first bytes.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let name = name(path);
        let file = open(path)?;
        file.metadata().iter().for_each(remember);
        let mut prefix = Vec::new();
        (&file)
            .take(InputKind::PREFIX_BYTES as u64)
            .read_to_end(&mut prefix)
            .with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, kind: InputKind::of(&prefix), bytes: io::Cursor::new(prefix).chain(file) })
    }

    /// The file itself, if it is a regular one and so can be read at any offset.
    pub fn regular_file(&self) -> Option<&File> {
        let file = self.bytes.get_ref().1;
        file.metadata().is_ok_and(|metadata| metadata.is_file()).then_some(file)
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

fn open(path: &Path) -> anyhow::Result<File> {
    let file = if is_stdin(path) {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::open(path)
    };
    file.with_context(|| format!("cannot read {}", name(path)))
}
