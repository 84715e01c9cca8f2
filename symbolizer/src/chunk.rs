//! The work that passes from stage to stage: a run of records, in their order.

use std::ops::Range;
use std::sync::Arc;

use perfpipe_binary::Accessed;
use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{self, DeferredStack, Record};
use perfpipe_formats::{End, Header};
use rustc_hash::FxHashMap;

use crate::jit;
use crate::module::{Module, Naming};
use crate::track::{ProcessKey, Space};
use crate::unwind::{Found, Place, ProbedCall};

#[derive(Default)]
pub(crate) struct Chunk {
    /// The header of the recording that all the entries belong to.
    pub(crate) header: Arc<Header>,
    pub(crate) entries: Vec<Entry>,
    /// The entries that are samples for a worker to unwind, with their stacks if those are in a file.
    pub(crate) unwalked: Vec<(usize, Option<DeferredStack>)>,
    /// Why a worker could not read such a stack.
    pub(crate) damage: Option<String>,
    /// The addresses for a worker to look up.
    pub(crate) unnamed: Vec<(Arc<Module>, u64)>,
    /// The user frames of all the samples.
    pub(crate) frames: Vec<Found>,
    /// Names that a worker has looked up ahead of their use.
    pub(crate) names: FxHashMap<Place, Naming>,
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
    Sample(Taken),
    Switch(raw::Switch, Arc<Who>),
    /// The thread has exited.
    Exit(u32),
    Jit(ProcessKey, jit::News),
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

/// A thread under its current names.
#[derive(Clone, Debug)]
pub(crate) struct Who {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) name: Arc<str>,
    pub(crate) process_name: Arc<str>,
    pub(crate) has_exited: bool,
}

/// A sample with the state of its process at that moment.
#[derive(Clone)]
pub(crate) struct Taken {
    pub(crate) sample: raw::Sample,
    pub(crate) who: Arc<Who>,
    pub(crate) space: Arc<Space>,
    pub(crate) probed_calls: Vec<ProbedCall>,
    /// The rest is the unwinder's to fill in. These index [`Chunk::frames`], innermost first.
    pub(crate) frames: Range<usize>,
    pub(crate) end: StackEnd,
    /// A frame that may belong between the innermost two.
    pub(crate) possible_caller: Option<Found>,
    pub(crate) estimate: Option<Box<Accessed>>,
}
