//! The work that passes from stage to stage: a run of records, in their order.

use std::sync::Arc;

use perfpipe_formats::raw::{self, DeferredStack, Record};
use perfpipe_formats::{End, Header};
use rustc_hash::FxHashMap;

use crate::address::{ModuleAddress, UnwoundFrame};
use crate::jit;
use crate::module::{Module, Naming};
use crate::space::ProcessKey;
use crate::thread::ThreadInfo;
use crate::unwind::TrackedSample;

#[derive(Default)]
pub(crate) struct Chunk {
    /// The header of the recording that all the entries belong to.
    pub(crate) header: Arc<Header>,
    pub(crate) entries: Vec<Entry>,
    /// The entries that are samples for a worker to unwind, with their stacks if those are in a
    /// file.
    pub(crate) unwalked: Vec<(usize, Option<DeferredStack>)>,
    /// Why a worker could not read such a stack.
    pub(crate) damage: Option<String>,
    /// The addresses for a worker to look up.
    pub(crate) unnamed: Vec<(Arc<Module>, u64)>,
    /// The user frames of all the samples.
    pub(crate) frames: Vec<UnwoundFrame>,
    /// Names that a worker has looked up ahead of their use.
    pub(crate) names: FxHashMap<ModuleAddress, Naming>,
    /// No more input is at hand, so the output should be flushed.
    pub(crate) is_last_for_now: bool,
}

impl Chunk {
    /// Empties the chunk for other entries, and keeps its memory.
    pub(crate) fn clear(&mut self) {
        self.entries.clear();
        self.unwalked.clear();
        self.frames.clear();
    }
}

// Nearly all entries are samples, and a box for each would cost more than the others waste.
#[allow(clippy::large_enum_variant)]
pub(crate) enum Entry {
    Sample(TrackedSample),
    Switch(raw::Switch, Arc<ThreadInfo>),
    Wakeup(Box<raw::Wakeup>, Option<Arc<ThreadInfo>>),
    /// The thread is `None` if it is not known.
    Gap(raw::Gap, Option<Arc<ThreadInfo>>),
    Exit(raw::Exit),
    Jit(ProcessKey, jit::Update),
    Rewrite(ProcessKey, Box<jit::Rewrite>),
    /// The process's generated code is named from its virtual machine, so it needs no flag.
    VmStart(ProcessKey),
    /// A forked process starts with its parent's generated code.
    Inherit {
        parent: ProcessKey,
        child: ProcessKey,
    },
    /// No later entry concerns this process.
    Retire(ProcessKey),
    Warning(String),
    /// A record that needs no knowledge of processes.
    Other(Box<Record>),
    End(End),
}
