//! The work that passes from stage to stage: a run of records, in their order.

use std::ops::Range;
use std::sync::Arc;

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{self, Record};
use perfpipe_formats::{End, Header};
use rustc_hash::FxHashMap;

use crate::binary::Accessed;
use crate::jit;
use crate::module::Naming;
use crate::track::{ProcessKey, Space};
use crate::unwind::{Found, Place, ProbedCall};

pub(crate) struct Chunk {
    /// The header of the recording that all the entries belong to.
    pub(crate) header: Arc<Header>,
    pub(crate) entries: Vec<Entry>,
    /// The user frames of all the samples.
    pub(crate) frames: Vec<Found>,
    /// Names that a worker has looked up ahead of their use.
    pub(crate) names: FxHashMap<Place, Naming>,
    /// No more input is at hand, so the output should be flushed.
    pub(crate) is_last_for_now: bool,
}

pub(crate) enum Entry {
    Start,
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
pub(crate) struct Taken {
    pub(crate) sample: Box<raw::Sample>,
    pub(crate) who: Arc<Who>,
    pub(crate) space: Arc<Space>,
    pub(crate) probed_calls: Vec<ProbedCall>,
    /// The rest is the worker's to fill in. These index [`Chunk::frames`], innermost first.
    pub(crate) frames: Range<usize>,
    pub(crate) end: StackEnd,
    /// A frame that may belong between the innermost two.
    pub(crate) possible_caller: Option<Found>,
    pub(crate) estimate: Option<Box<Accessed>>,
}
