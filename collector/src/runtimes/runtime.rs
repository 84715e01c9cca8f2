//! What each language runtime provides.

use std::io;

use perfpipe_binary::LinkAddress;
use perfpipe_formats::raw::{self, Record, Sample};

use crate::sys::memory::ProcessMemory;

/// Takes the records that go into the stream.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Record) -> io::Result<()>;

/// One file that holds a runtime. `bias` is a run-time address less its link-time address.
pub(crate) trait Runtime: Send + Sync {
    /// An address in its code. A process has loaded the runtime once it maps this.
    fn landmark(&self) -> LinkAddress;

    /// Its record, without the process and the address.
    fn describe(&self, bias: u64) -> raw::Runtime;

    /// Why only native frames show, and what to do about it, if its own cannot be read.
    fn unread_because(&self) -> Option<String> {
        None
    }

    /// Whether it has a [`Reader`], which wants samples as soon as they can be had.
    fn reads_after_samples(&self) -> bool {
        false
    }

    /// Called at the first sample of each process.
    fn reader(&self, _memory: ProcessMemory, _bias: u64) -> Option<Box<dyn Reader>> {
        None
    }
}

/// Reads from one process what `psym` needs to know about its samples.
pub(crate) trait Reader: Send {
    /// Emits the records that must precede `sample`.
    fn before(&mut self, sample: &mut Sample, emit: Emit<'_>) -> io::Result<()>;
}
