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

use crate::thread::ThreadInfo;
use crate::unwind::{TrackedSample, UnwoundFrame};

pub(super) struct Wait {
    pub(super) event: u32,
    pub(super) info: Arc<ThreadInfo>,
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
        if is_leaving && can_wait(&tracked.info) {
            self.leaving.insert(tracked.info.tid, (tracked.clone(), frames.to_vec()));
        }
        is_leaving
    }

    /// Returns the wait that `switch` ends.
    pub(super) fn switch(&mut self, switch: &Switch, info: &Arc<ThreadInfo>) -> Option<Wait> {
        let event = self.event.filter(|_| can_wait(info))?;
        if !switch.out {
            return self.open.remove(&info.tid);
        }
        let state = if switch.preempted { State::Runnable } else { State::Blocked };
        let (stack, since_ns) = (self.leaving.remove(&info.tid), switch.time_ns);
        let wait = Wait { event, info: Arc::clone(info), cpu: switch.cpu, since_ns, state, stack };
        // A wait that is still open has lost its end, and its length is not known.
        self.open.insert(info.tid, wait);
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
fn can_wait(info: &ThreadInfo) -> bool {
    info.tid != 0 && info.tid != u32::MAX && !info.has_exited
}
