//! Turns context switches into waits.
//!
//! A thread that leaves its CPU gives a sample of the off-CPU event, with its stack, and then a
//! switch out. Its wait lasts until its switch in. Without privileges there is no such sample,
//! and the wait has no stack.

use std::collections::BTreeMap;
use std::sync::Arc;

use perfpipe_formats::named::State;
use perfpipe_formats::raw::Switch;
use perfpipe_formats::{EventKind, Header};
use rustc_hash::FxHashMap;

use crate::address::UnwoundFrame;
use crate::thread::ThreadInfo;
use crate::unwind::TrackedSample;

pub(super) struct Wait {
    pub(super) event: u32,
    pub(super) thread: Arc<ThreadInfo>,
    pub(super) cpu: u32,
    pub(super) since_ns: u64,
    pub(super) state: State,
    pub(super) stack: Option<(TrackedSample, Vec<UnwoundFrame>)>,
}

pub(super) struct Waits {
    event: Option<u32>,
    leaving: FxHashMap<u32, (TrackedSample, Vec<UnwoundFrame>)>,
    open: BTreeMap<u32, Wait>,
}

impl Waits {
    pub(super) fn new(header: &Header) -> Self {
        let event = header.events.iter().position(|event| event.kind() == EventKind::OffCpu);
        let event = event.map(|index| index as u32);
        Self { event, leaving: FxHashMap::default(), open: BTreeMap::new() }
    }

    /// Keeps a sample that is the stack of a coming wait, and says whether it is one.
    pub(super) fn keeps(&mut self, tracked: &TrackedSample, frames: &[UnwoundFrame]) -> bool {
        let is_leaving = self.event == Some(tracked.sample.event);
        if is_leaving && can_wait(&tracked.thread) {
            self.leaving.insert(tracked.thread.tid, (tracked.clone(), frames.to_vec()));
        }
        is_leaving
    }

    /// Returns the wait that `switch` ends.
    pub(super) fn switch(&mut self, switch: &Switch, thread: &Arc<ThreadInfo>) -> Option<Wait> {
        let event = self.event.filter(|_| can_wait(thread))?;
        if !switch.out {
            return self.open.remove(&thread.tid);
        }
        let state = if switch.preempted { State::Runnable } else { State::Blocked };
        let (stack, since_ns) = (self.leaving.remove(&thread.tid), switch.time_ns);
        let wait =
            Wait { event, thread: Arc::clone(thread), cpu: switch.cpu, since_ns, state, stack };
        // A wait that is still open has lost its end, and its length is not known.
        self.open.insert(thread.tid, wait);
        None
    }

    pub(super) fn forget(&mut self, tid: u32) {
        self.leaving.remove(&tid);
        self.open.remove(&tid);
    }

    /// The waits that have not ended.
    pub(super) fn open(&mut self) -> impl Iterator<Item = &mut Wait> {
        self.open.values_mut()
    }
}

/// The idle task waits for nothing, and a thread's last switch is to no end.
fn can_wait(thread: &ThreadInfo) -> bool {
    thread.tid != 0 && thread.tid != u32::MAX && !thread.has_exited
}
