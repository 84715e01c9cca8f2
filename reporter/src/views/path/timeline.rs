//! Keeps every thread's waits and samples, and walks back through them along the wake-ups.

use std::ops::Range;

use perfpipe_formats::named::State;
use perfpipe_profile::NodeId;
use rustc_hash::FxHashMap;

/// A stretch of a thread's time off the CPU.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub(super) since_ns: u64,
    pub(super) until_ns: u64,
    pub(super) state: State,
    /// The thread that ended a sleep, or that started this one before its first wait for a CPU.
    pub(super) waker: Option<u32>,
    pub(super) place: Place,
    pub(super) is_lost: bool,
}

/// A numbered thread under one name, and a stack of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    pub(super) thread: u32,
    pub(super) node: NodeId,
    /// The numbered function and explanation that the table shows.
    pub(super) function: u32,
    pub(super) cause: u32,
}

/// One thread's records, each kind in order of time.
#[derive(Default)]
pub(super) struct Timeline {
    pub(super) waits: Vec<Wait>,
    pub(super) samples: Vec<(u64, Place)>,
    /// When it was first seen under each of its names.
    pub(super) names: Vec<(u64, u32)>,
}

impl Timeline {
    /// Adds a wait, as a part of the last one if it only continues that wait for a CPU.
    pub(super) fn push(&mut self, wait: Wait) {
        let kind = |wait: &Wait| (wait.state, wait.waker, wait.place, wait.is_lost);
        let continued = self.waits.last_mut().filter(|last| {
            last.state == State::Runnable
                && last.until_ns == wait.since_ns
                && kind(last) == kind(&wait)
        });
        match continued {
            Some(last) => last.until_ns = wait.until_ns,
            None => self.waits.push(wait),
        }
    }
}

/// A part of the path.
pub(super) enum Step {
    Ran(u32, Range<u64>),
    Waited(Wait),
}

/// The path that ends in thread `tid` at the end of `window`, from there backwards.
pub(super) fn walk(
    threads: &FxHashMap<u32, Timeline>,
    mut tid: u32,
    window: Range<u64>,
) -> Vec<Step> {
    let (mut steps, mut now_ns) = (Vec::new(), window.end);
    // The threads that wait at `now_ns` for the current one. Only in a deadlock do they recur.
    let mut waiting = Vec::new();
    while now_ns > window.start {
        let waits = threads.get(&tid).map_or(&[][..], |it| &it.waits);
        let wait = waits[..waits.partition_point(|wait| wait.since_ns < now_ns)].last();
        let ran_since_ns = wait.map_or(0, |wait| wait.until_ns).max(window.start);
        let Some(wait) = wait.filter(|_| ran_since_ns >= now_ns) else {
            steps.push(Step::Ran(tid, ran_since_ns..now_ns));
            now_ns = ran_since_ns;
            waiting.clear();
            continue;
        };
        let is_sleep = wait.state != State::Runnable;
        if let Some(waker) = wait.waker.filter(|_| is_sleep && !waiting.contains(&tid)) {
            waiting.push(std::mem::replace(&mut tid, waker));
            continue;
        }
        let since_ns = wait.since_ns.max(window.start);
        steps.push(Step::Waited(Wait { since_ns, until_ns: now_ns, ..*wait }));
        now_ns = since_ns;
        waiting.clear();
        tid = wait.waker.filter(|_| !is_sleep).unwrap_or(tid);
    }
    steps
}
