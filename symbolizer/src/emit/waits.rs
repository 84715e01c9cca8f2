//! Turns context switches and wake-ups into waits.
//!
//! A thread that leaves its CPU gives a sample of the off-CPU event, with its stack, and then a
//! switch out. It is blocked until its wake-up, and then runnable until its switch in. Without
//! privileges there is neither that sample nor a wake-up, so the wait has no stack and is not split.
//!
//! On a busy CPU the switch out has a site in place of that sample. The wait's stack then comes
//! after the switch in, or else is borrowed from an earlier wait at the site.

use std::sync::Arc;

use perfpipe_formats::named::{State, WakerKind};
use perfpipe_formats::raw::{LossWindows, Switch, SwitchesLost, Wakeup};
use perfpipe_formats::{Event, EventKind, Header};
use rustc_hash::FxHashMap;

use super::lent_stacks::{LentStacks, Stack};
use crate::address::UnwoundFrame;
use crate::thread::ThreadInfo;
use crate::unwind::TrackedSample;

/// What ended a sleep, or started a thread.
pub(super) struct Waker {
    pub(super) kind: WakerKind,
    pub(super) name: String,
    pub(super) thread: Option<Arc<ThreadInfo>>,
    pub(super) stack: Option<Stack>,
    /// The file that the sleep was for, or empty.
    pub(super) file: String,
    pub(super) delay_ns: u32,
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
    pub(super) has_borrowed_stack: bool,
    /// Unless it is 0, its stack is still to be settled.
    site: u32,
    /// When the thread left its CPU, however the wait has been split since.
    left_ns: u64,
    /// The total length of the windows of lost switches at `since_ns`.
    lost_before_ns: u64,
}

impl Wait {
    /// Whether its stack has been put off, and is to come right after `switch`.
    fn gets_stack_after(&self, switch: &Switch) -> bool {
        let is_long = switch.time_ns.saturating_sub(self.left_ns) >= Switch::LONG_WAIT_NS;
        self.site != 0 && !switch.out && (switch.site != 0 || is_long)
    }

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
    open: FxHashMap<u32, Wait>,
    /// The blocked parts of the open waits that have a site.
    held: FxHashMap<u32, Wait>,
    /// The switches in whose waits' stacks are about to come.
    resuming: FxHashMap<u32, (Switch, Arc<ThreadInfo>)>,
    lent: LentStacks,
    /// The waits that have ended since they were last taken, in order.
    pub(super) ended: Vec<Wait>,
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
            open: FxHashMap::default(),
            held: FxHashMap::default(),
            resuming: FxHashMap::default(),
            lent: LentStacks::default(),
            ended: Vec::new(),
            waking: FxHashMap::default(),
            starting: FxHashMap::default(),
            windows: LossWindows::default(),
        }
    }

    /// The frames of the waits that are yet to be written.
    pub(super) fn frames(&self) -> impl Iterator<Item = &UnwoundFrame> {
        let open = self.open.values().filter_map(|wait| wait.stack.as_ref());
        let unused = self.leaving.values().chain(self.waking.values()).chain(self.lent.all());
        let wakers = self.held.values().filter_map(|wait| wait.waker.as_ref()?.stack.as_ref());
        open.chain(unused).chain(wakers).flat_map(|stack| &stack.1)
    }

    /// Keeps a sample that is the stack of a wait or of a waker, and says whether it is one.
    pub(super) fn keeps(&mut self, tracked: &TrackedSample, frames: &[UnwoundFrame]) -> bool {
        if self.event.as_ref().is_none_or(|(index, _)| *index != tracked.sample.event) {
            return false;
        }
        let (tid, stack) = (tracked.thread.tid, Arc::new((tracked.clone(), frames.to_vec())));
        match tracked.sample.wakes {
            0 if can_wait(&tracked.thread) => drop(self.leaving.insert(tid, stack)),
            0 => {}
            woken if woken != tid => drop(self.waking.insert(woken, stack)),
            _ => {
                self.lent.add(&stack);
                if let Some(wait) = self.open.get_mut(&tid).filter(|wait| wait.site != 0) {
                    (wait.stack, wait.site) = (Some(stack), 0);
                }
            }
        }
        true
    }

    /// Keeps back a switch in whose wait's stack is about to come, and says whether it is one.
    pub(super) fn puts_off(&mut self, switch: &Switch, thread: &Arc<ThreadInfo>) -> bool {
        let is_put_off = self.open.get(&thread.tid).is_some_and(|it| it.gets_stack_after(switch));
        self.resuming.extend(is_put_off.then(|| (thread.tid, (*switch, Arc::clone(thread)))));
        is_put_off
    }

    /// Gives back the switch that was kept for `tid`, once its stack has come or never will.
    pub(super) fn resumed(&mut self, tid: u32) -> Option<(Switch, Arc<ThreadInfo>)> {
        self.resuming.remove(&tid)
    }

    /// The threads that have such a switch.
    pub(super) fn resuming(&self) -> Vec<u32> {
        let mut tids: Vec<_> = self.resuming.keys().copied().collect();
        tids.sort_unstable();
        tids
    }

    pub(super) fn switch(&mut self, switch: &Switch, thread: &Arc<ThreadInfo>) {
        let Some((index, event)) = self.event.as_ref().filter(|_| can_wait(thread)) else { return };
        let Event { reports_gaps, lacks_wakeups, excludes_kernel, .. } = *event;
        let (tid, now_ns, event) = (thread.tid, switch.time_ns, *index);
        let new_wait = |(since_ns, lost_before_ns), state| Wait {
            event,
            thread: Arc::clone(thread),
            cpu: switch.cpu,
            since_ns,
            length_ns: 0,
            state,
            stack: None,
            waker: None,
            is_lost: false,
            has_borrowed_stack: false,
            site: 0,
            left_ns: since_ns,
            lost_before_ns,
        };
        let started = self
            .starting
            .remove(&tid)
            .map(|(since, waker)| Wait { waker: Some(waker), ..new_wait(since, State::Runnable) });
        let ended = self.open.remove(&tid).or(started);
        if let Some(mut wait) = ended {
            // The stack that was to come for it is lost.
            wait.is_lost |= wait.gets_stack_after(switch);
            let mut wait = self.cut(&mut wait, now_ns);
            // Its wake-up was lost.
            if wait.state == State::Blocked && reports_gaps {
                wait.state = State::OffCpu;
            }
            if switch.out { self.end_unseen(wait) } else { self.ended.push(wait) }
        }
        if !switch.out {
            return;
        }
        let state = match (switch.preempted, lacks_wakeups) {
            (true, _) => State::Runnable,
            (false, true) => State::OffCpu,
            (false, false) => State::Blocked,
        };
        let stack = self.leaving.remove(&tid);
        let site = if stack.is_none() { switch.site } else { 0 };
        // A thread that was asleep at the start has a stack only if `/proc` gave it.
        let is_sampled = reports_gaps && !excludes_kernel && now_ns > self.start_ns;
        let is_lost = is_sampled && stack.is_none() && site == 0;
        let wait = new_wait((now_ns, self.windows.total_ns(now_ns)), state);
        self.open.insert(tid, Wait { stack, is_lost, site, ..wait });
    }

    /// Ends the time for which the thread was blocked.
    pub(super) fn wake(&mut self, wakeup: &Wakeup, thread: Option<Arc<ThreadInfo>>) {
        let Wakeup { time_ns, tid, is_new, waker_tid, delay_ns, .. } = *wakeup;
        let [name, file] =
            [&wakeup.waker_name, &wakeup.file].map(|it| String::from_utf8_lossy(it).into_owned());
        let stack = self.waking.remove(&tid).filter(|stack| stack.0.thread.tid == waker_tid);
        // By the time that another CPU completes the wake-up, the waker may run another program.
        let thread = stack.as_ref().map(|stack| Arc::clone(&stack.0.thread)).or(thread);
        let kind = wakeup.waker_kind();
        let waker = Arc::new(Waker { kind, name, thread, stack, file, delay_ns });
        if is_new {
            self.starting.insert(tid, ((time_ns, self.windows.total_ns(time_ns)), waker));
        } else if let Some(wait) = self.open.get_mut(&tid).filter(|it| it.state == State::Blocked) {
            let blocked = Wait { waker: Some(waker), ..wait.split(time_ns, &self.windows) };
            wait.state = State::Runnable;
            match blocked.site {
                0 => self.ended.push(blocked),
                _ => drop(self.held.insert(tid, blocked)),
            }
        }
    }

    pub(super) fn lose(&mut self, lost: &SwitchesLost) {
        self.windows.add(lost);
        self.waking.clear();
    }

    /// Ends the wait that the thread seems to be in as it exits.
    pub(super) fn exit(&mut self, tid: u32, now_ns: u64) {
        self.leaving.remove(&tid);
        self.starting.remove(&tid);
        self.waking.remove(&tid);
        if let Some(mut wait) = self.open.remove(&tid) {
            let wait = self.cut(&mut wait, now_ns);
            self.end_unseen(wait);
        }
        self.lent.forget(tid);
    }

    /// Ends the parts of the open waits before `now_ns`.
    pub(super) fn split_all(&mut self, now_ns: u64) {
        let mut open: Vec<_> = self.open.drain().collect();
        open.sort_unstable_by_key(|(tid, _)| *tid);
        for (tid, mut wait) in open {
            let part = self.cut(&mut wait, now_ns);
            self.ended.push(part);
            self.open.insert(tid, wait);
        }
    }

    /// Takes off the part of `wait` before `now_ns`, with the best stack that there is by now. The
    /// blocked part that was held gets the same, and ends.
    fn cut(&mut self, wait: &mut Wait, now_ns: u64) -> Wait {
        let (mut part, tid) = (wait.split(now_ns, &self.windows), wait.thread.tid);
        if part.site != 0 && !part.is_lost {
            part.stack = self.lent.get(tid, part.site).cloned();
            (part.has_borrowed_stack, part.is_lost) = (part.stack.is_some(), part.stack.is_none());
        }
        let Wait { has_borrowed_stack, is_lost, .. } = part;
        let blocked = self.held.remove(&tid);
        self.ended.extend(blocked.map(|it| Wait {
            stack: part.stack.clone(),
            has_borrowed_stack,
            is_lost,
            ..it
        }));
        part
    }

    /// A wait whose switch in was lost has ended at some unknown time.
    fn end_unseen(&mut self, wait: Wait) {
        if self.event.as_ref().is_some_and(|(_, event)| event.reports_gaps) {
            self.ended.push(Wait { is_lost: true, state: State::OffCpu, ..wait });
        }
    }
}

/// The idle task waits for nothing, and a thread's last switch is to no end.
fn can_wait(thread: &ThreadInfo) -> bool {
    thread.tid != 0 && thread.tid != u32::MAX && !thread.has_exited
}
