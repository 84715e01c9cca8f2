//! What each language runtime provides.

use std::io;
use std::sync::Arc;

use perfpipe_binary::LinkAddress;
use perfpipe_formats::raw::{self, Record, Sample, ScriptFunction};

use super::recipe::{Object, Recipe};
use crate::Clock;
use crate::sys::memory::ProcessMemory;

/// Takes the records that go into the stream.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Record) -> io::Result<()>;

/// Says whether an address is in code that the sampled process has generated.
pub(crate) type IsGenerated<'a> = &'a dyn Fn(u64) -> bool;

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

    /// What reads its frames at each sample, if it is an interpreter.
    fn recipe(&self) -> Option<&Recipe> {
        None
    }

    /// Decodes an object that the recipe has copied. The id is filled in later.
    fn function(&self, _object: &Object) -> Option<ScriptFunction> {
        None
    }

    /// Whether it has a [`Reader`], which wants samples as soon as they can be had.
    fn reads_after_samples(&self) -> bool {
        false
    }

    /// Called at the first sample of each process.
    fn reader(&self, _memory: ProcessMemory, _bias: u64, _clock: Clock) -> Option<Box<dyn Reader>> {
        None
    }
}

/// Reads from one process what `psym` needs to know about its samples.
pub(crate) trait Reader: Send {
    /// Emits the records that must precede `sample`.
    fn before(
        &mut self,
        sample: &Sample,
        is_generated: IsGenerated<'_>,
        emit: Emit<'_>,
    ) -> io::Result<()>;

    /// Whether those records include the instructions of the generated code.
    fn sends_code(&self) -> bool;
}

/// A runtime in a process.
#[derive(Clone)]
pub(crate) struct Loaded {
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) bias: u64,
    /// The start and the end of the mapping that has its landmark.
    pub(super) code: (u64, u64),
}

impl Loaded {
    /// See [`Runtime::reads_after_samples`].
    pub(crate) fn reads_after_samples(&self) -> bool {
        self.runtime.reads_after_samples()
    }
}

impl PartialEq for Loaded {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.runtime, &other.runtime) && self.bias == other.bias
    }
}
