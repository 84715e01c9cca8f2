//! What the unwinder is given, and what it fills in.

use std::ops::Range;
use std::sync::Arc;

use perfpipe_binary::Accessed;
use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw;

use super::probed_call::ProbedCall;
use crate::address::UnwoundFrame;
use crate::runtimes::Vm;
use crate::space::AddressSpace;
use crate::thread::ThreadInfo;

/// A sample with the state of its process at that moment.
#[derive(Clone)]
pub(crate) struct TrackedSample {
    pub(crate) sample: raw::Sample,
    pub(crate) thread: Arc<ThreadInfo>,
    pub(crate) space: Arc<AddressSpace>,
    pub(crate) probed_calls: Vec<ProbedCall>,
    /// Its process's virtual machine, on loan for the walk.
    pub(crate) vm: Option<Box<Vm>>,
    /// The rest is the unwinder's to fill in. These index the chunk's frames, innermost first.
    pub(crate) frames: Range<usize>,
    pub(crate) end: StackEnd,
    /// A frame that may belong between the innermost two.
    pub(crate) possible_caller: Option<UnwoundFrame>,
    pub(crate) estimate: Option<Box<Accessed>>,
}
