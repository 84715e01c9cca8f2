//! Turns context switches and wake-ups into waits.
//!
//! A thread that leaves its CPU gives a sample of the off-CPU event, with its stack, and then a
//! switch out. It is blocked until its wake-up, and then runnable until its switch in. Without
//! privileges there is neither that sample nor a wake-up, so the wait has no stack and is not split.

use std::collections::BTreeMap;
use std::sync::Arc;

use perfpipe_formats::named::{State, WakerKind};
use perfpipe_formats::raw::{LossWindows, Switch, SwitchesLost, Wakeup};
use perfpipe_formats::{Event, EventKind, Header};
use rustc_hash::FxHashMap;

use crate::address::UnwoundFrame;
use crate::thread::ThreadInfo;
use crate::unwind::TrackedSample;

type Stack = Arc<(TrackedSample, Vec<UnwoundFrame>)>;

/// What ended a sleep, or started a thread.
pub(super) struct Waker {
    pub(super) kind: WakerKind,
    pub(super) name: String,
    pub(super) thread: Option<Arc<ThreadInfo>>,
    pub(super) stack: Option<Stack>,
    /// The file that the sleep was for, or empty.
    pub(super) file: String,
}

/// A stretch of one thread's time off the CPU.
#[derive(Clone)]
pub(super) struct Wait {
    pub(super) event: u32,
    pub(super) thread: Arc<ThreadInfo>,
    pub(super) cpu: u32,
    pub(super) since_ns: u64,
    /// It is 0 while the wait is open.
    pub(super) length_ns: u64,
    pub(super) state: State,
    pub(super) stack: Option<Stack>,
    pub(super) waker: Option<Arc<Waker>>,
    /// Its stack, or the switch that ended it, was lost.
    pub(super) is_lost: bool,
    /// The total length of the windows of lost switches at `since_ns`.
    lost_before_ns: u64,
}

impl Wait {
    /// Takes off the part before `now_ns`. The recorder writes the time within `windows` as a gap.
    fn split(&mut self, now_ns: u64, windows: &LossWindows) -> Self {
        let lost_ns = windows.total_ns(now_ns);
        let unknown_ns = lost_ns.saturating_sub(self.lost_before_ns);
        let length_ns = now_ns.saturating_sub(self.since_ns).saturating_sub(unknown_ns);
        let part = Self { length_ns, ..self.clone() };
        (self.since_ns, self.lost_before_ns) = (now_ns, lost_ns);
        part
    }
}

pub(super) struct Waits {
    event: Option<(u32, Event)>,
    start_ns: u64,
    leaving: FxHashMap<u32, Stack>,
    open: BTreeMap<u32, Wait>,
    /// By the thread that is being woken, its waker's stack.
    waking: FxHashMap<u32, Stack>,
    /// When new threads became runnable, the length of the windows then, and their creators.
    starting: FxHashMap<u32, ((u64, u64), Arc<Waker>)>,
    windows: LossWindows,
}

impl Waits {
    pub(super) fn new(header: &Header) -> Self {
        let event = (0..).zip(&header.events).find(|(_, event)| event.kind() == EventKind::OffCpu);
        Self {
            event: event.map(|(index, event)| (index, event.clone())),
            start_ns: header.start_ns,
            leaving: FxHashMap::default(),
            open: BTreeMap::new(),
            waking: FxHashMap::default(),
            starting: FxHashMap::default(),
            windows: LossWindows::default(),
        }
    }

    /// The frames of the waits that are yet to be written.
    pub(super) fn frames(&self) -> impl Iterator<Item = &UnwoundFrame> {
        let open = self.open.values().filter_map(|wait| wait.stack.as_ref());
        open.chain(self.leaving.values()).flat_map(|stack| &stack.1)
    }

    /// Keeps a sample that is the stack of a coming wait, and says whether it is one.
    pub(super) fn keeps(&mut self, tracked: &TrackedSample, frames: &[UnwoundFrame]) -> bool {
        let is_leaving =
            self.event.as_ref().is_some_and(|(index, _)| *index == tracked.sample.event);
        let stack = || Arc::new((tracked.clone(), frames.to_vec()));
        if is_leaving && tracked.sample.wakes != 0 {
            self.waking.insert(tracked.sample.wakes, stack());
        } else if is_leaving && can_wait(&tracked.thread) {
            self.leaving.insert(tracked.thread.tid, stack());
        }
        is_leaving
    }

    /// Returns the wait that `switch` ends.
    pub(super) fn switch(&mut self, switch: &Switch, thread: &Arc<ThreadInfo>) -> Option<Wait> {
        let (index, event) = self.event.as_ref().filter(|_| can_wait(thread))?;
        let (tid, now_ns) = (thread.tid, switch.time_ns);
        let new_wait = |(since_ns, lost_before_ns), state| Wait {
            event: *index,
            thread: Arc::clone(thread),
            cpu: switch.cpu,
            since_ns,
            length_ns: 0,
            state,
            stack: None,
            waker: None,
            is_lost: false,
            lost_before_ns,
        };
        let started = self
            .starting
            .remove(&tid)
            .map(|(since, waker)| Wait { waker: Some(waker), ..new_wait(since, State::Runnable) });
        let mut ended =
            self.open.remove(&tid).or(started).map(|mut it| it.split(now_ns, &self.windows));
        if !switch.out {
            // Its wake-up was lost.
            if let Some(wait) =
                ended.as_mut().filter(|it| it.state == State::Blocked && event.reports_gaps)
            {
                wait.state = State::OffCpu;
            }
            return ended;
        }
        let state = match (switch.preempted, event.lacks_wakeups) {
            (true, _) => State::Runnable,
            (false, true) => State::OffCpu,
            (false, false) => State::Blocked,
        };
        let stack = self.leaving.remove(&tid);
        // A thread that was asleep at the start has a stack only if `/proc` gave it.
        let is_sampled = event.reports_gaps && !event.excludes_kernel && now_ns > self.start_ns;
        let is_lost = is_sampled && stack.is_none();
        let wait = new_wait((now_ns, self.windows.total_ns(now_ns)), state);
        self.open.insert(tid, Wait { stack, is_lost, ..wait });
        self.without_end(ended)
    }

    /// Returns the time for which the thread was blocked.
    pub(super) fn wake(
        &mut self,
        wakeup: &Wakeup,
        thread: Option<Arc<ThreadInfo>>,
    ) -> Option<Wait> {
        let Wakeup { time_ns, tid, is_new, waker_tid, .. } = *wakeup;
        let [name, file] =
            [&wakeup.waker_name, &wakeup.file].map(|it| String::from_utf8_lossy(it).into_owned());
        let stack = self.waking.remove(&tid).filter(|stack| stack.0.thread.tid == waker_tid);
        let waker = Arc::new(Waker { kind: wakeup.waker_kind(), name, thread, stack, file });
        if is_new {
            self.starting.insert(tid, ((time_ns, self.windows.total_ns(time_ns)), waker));
            return None;
        }
        let wait = self.open.get_mut(&tid).filter(|wait| wait.state == State::Blocked)?;
        let blocked = Wait { waker: Some(waker), ..wait.split(time_ns, &self.windows) };
        wait.state = State::Runnable;
        Some(blocked)
    }

    pub(super) fn lose(&mut self, lost: &SwitchesLost) {
        self.windows.add(lost);
        self.waking.clear();
    }

    /// Returns the wait that the thread seems to be in as it exits.
    pub(super) fn exit(&mut self, tid: u32, now_ns: u64) -> Option<Wait> {
        self.leaving.remove(&tid);
        self.starting.remove(&tid);
        self.waking.remove(&tid);
        let ended = self.open.remove(&tid).map(|mut wait| wait.split(now_ns, &self.windows));
        self.without_end(ended)
    }

    /// The parts of the open waits before `now_ns`.
    pub(super) fn split_all(&mut self, now_ns: u64) -> Vec<Wait> {
        self.open.values_mut().map(|wait| wait.split(now_ns, &self.windows)).collect()
    }

    /// A wait whose switch in was lost has ended at some unknown time.
    fn without_end(&self, wait: Option<Wait>) -> Option<Wait> {
        let wait =
            wait.filter(|_| self.event.as_ref().is_some_and(|(_, event)| event.reports_gaps))?;
        Some(Wait { is_lost: true, state: State::OffCpu, ..wait })
    }
}

/// The idle task waits for nothing, and a thread's last switch is to no end.
fn can_wait(thread: &ThreadInfo) -> bool {
    thread.tid != 0 && thread.tid != u32::MAX && !thread.has_exited
}
