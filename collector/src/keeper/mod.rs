//! Adds to a recording what `psym` may be unable to read for itself: kernel names, the vDSO,
//! mapped files and the descriptions of JIT code.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use perfpipe_formats::raw::{Mapping, Record};

/// Takes the records that leave a [`Keeper`].
pub type Emit<'a> = &'a mut dyn FnMut(Record) -> io::Result<()>;

/// Lists the files that hold debug info for an open binary, given the path that it was mapped from.
pub type DebugFiles = Box<dyn Fn(&File, &Path) -> Vec<PathBuf> + Send>;

/// What a [`Keeper`] puts in the stream.
#[derive(Default)]
#[non_exhaustive]
pub struct Options {
    /// The stream goes to a pipe, so that it may be named while its files are being replaced.
    pub live: bool,
    /// Some event samples the kernel.
    pub kernel: bool,
    /// Embed every file that a sample needs, and the debug files that this finds for it.
    pub self_contained: Option<DebugFiles>,
}

/// The stage between the sorter and the writer.
pub struct Keeper {}

/// Gets hold of mapped files while their processes live. Each thread that drains a ring has a clone.
#[derive(Clone)]
pub struct Catcher {}

impl Catcher {
    /// Opens the file of `mapping`, which later goes through [`Keeper::pass`].
    pub fn catch(&self, _mapping: &Mapping) {}
}

impl Keeper {
    /// Reads nothing until a record calls for it.
    pub fn new(_options: Options) -> Self {
        Self {}
    }

    /// A handle for a thread that sees mappings before they are sorted.
    pub fn catcher(&self) -> Catcher {
        Catcher {}
    }

    /// Takes the next record in time order, and emits it after whatever it needs.
    pub fn pass(&mut self, record: Record, emit: Emit<'_>) -> io::Result<()> {
        emit(record)
    }

    /// Emits what has come up since the last call. It belongs before each flush.
    pub fn tick(&mut self, _emit: Emit<'_>) -> io::Result<()> {
        Ok(())
    }

    /// Emits the last descriptions of JIT code.
    pub fn finish(self, _emit: Emit<'_>) -> io::Result<()> {
        Ok(())
    }
}
