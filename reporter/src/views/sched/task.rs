//! Follows one thread through the scheduler.
//!
//! A turn is a wait for a CPU and the run that follows it. It is entered when the thread leaves
//! the CPU: only that record is made in the thread's own name, so only there can filters judge it.

use rustc_hash::FxHashMap;

/// This many of a thread's wakers are told apart.
const WAKERS: usize = 64;

/// Who made a thread wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Actor {
    /// The number of its name.
    pub(super) name: u32,
    /// `None` for an interrupt.
    pub(super) tid: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Woken(Actor),
    Preempted(Option<Actor>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub(super) ns: u64,
    /// When it began, counted from the start of its recording.
    pub(super) start_ns: u64,
    pub(super) cause: Cause,
}

/// The sum of a thread's turns.
#[derive(Clone, Debug, Default)]
pub(super) struct Turns {
    pub(super) run_ns: u64,
    pub(super) wait_ns: u64,
    pub(super) waits: u64,
    pub(super) switches: u64,
    pub(super) preemptions: u64,
    /// The switches out that followed no switch in.
    pub(super) unannounced: u64,
    pub(super) migrations: u64,
    pub(super) worst: Option<Wait>,
    wakers: FxHashMap<Actor, u64>,
}

impl Turns {
    /// Whoever woke the thread most often.
    pub(super) fn waker(&self) -> Option<Actor> {
        self.wakers.iter().max_by_key(|(actor, count)| (**count, **actor)).map(|(actor, _)| *actor)
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.run_ns = self.run_ns.saturating_add(other.run_ns);
        self.wait_ns = self.wait_ns.saturating_add(other.wait_ns);
        self.waits += other.waits;
        self.switches += other.switches;
        self.preemptions += other.preemptions;
        self.unannounced += other.unannounced;
        self.migrations += other.migrations;
        self.worst = self.worst.into_iter().chain(other.worst).max_by_key(|wait| wait.ns);
        other.wakers.into_iter().for_each(|(actor, count)| self.woken_by(actor, count));
    }

    fn add_wait(&mut self, wait: Wait) {
        self.waits += 1;
        self.wait_ns = self.wait_ns.saturating_add(wait.ns);
        self.worst = self.worst.filter(|worst| worst.ns >= wait.ns).or(Some(wait));
        if let Cause::Woken(actor) = wait.cause {
            self.woken_by(actor, 1);
        }
    }

    fn woken_by(&mut self, actor: Actor, count: u64) {
        if self.wakers.len() < WAKERS || self.wakers.contains_key(&actor) {
            *self.wakers.entry(actor).or_default() += count;
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    /// Nothing is known: if it leaves a CPU now, it has had that since the recording began.
    #[default]
    Unseen,
    /// With the waker whose call came while the thread was still on its way to sleep.
    Asleep(Option<(u64, Actor)>),
    Ready(u64, Cause),
    Running(u64),
}

/// One thread in one recording. Times count from the recording's start.
#[derive(Clone, Debug, Default)]
pub(super) struct Timeline {
    pub(super) turns: Turns,
    state: State,
    early_waker: Option<Actor>,
    /// What the current turn has had so far.
    wait: Option<Wait>,
    migrations: u64,
    cpu: Option<u32>,
}

impl Timeline {
    pub(super) fn is_running(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    pub(super) fn wake(&mut self, now: u64, waker: Actor) {
        match self.state {
            State::Unseen | State::Asleep(_) => self.state = State::Ready(now, Cause::Woken(waker)),
            State::Running(_) => self.early_waker = Some(waker),
            State::Ready(..) => {}
        }
    }

    pub(super) fn migrate(&mut self) {
        self.migrations += 1;
    }

    /// With `cpu`, a change of CPU counts as a migration.
    pub(super) fn switch_in(&mut self, now: u64, cpu: Option<u32>) {
        let ready = match self.state {
            State::Ready(since, cause) => Some((since, cause)),
            State::Asleep(early) => early.map(|(since, waker)| (since, Cause::Woken(waker))),
            _ => None,
        };
        let wait = |(start_ns, cause)| Wait { ns: now.saturating_sub(start_ns), start_ns, cause };
        self.wait = ready.map(wait);
        self.migrations += u64::from(self.cpu.is_some() && self.cpu != cpu);
        (self.state, self.cpu) = (State::Running(now), cpu);
    }

    /// `preemption` is there if the thread could still run.
    pub(super) fn switch_out(&mut self, now: u64, preemption: Option<Cause>, is_wanted: bool) {
        if let State::Unseen = self.state {
            self.state = State::Running(0);
        }
        self.turns.unannounced += u64::from(is_wanted && !self.is_running());
        self.end_turn(now, is_wanted);
        self.turns.switches += u64::from(is_wanted);
        self.turns.preemptions += u64::from(is_wanted && preemption.is_some());
        let early = self.early_waker.take().map(|waker| (now, waker));
        self.state = preemption.map_or(State::Asleep(early), |cause| State::Ready(now, cause));
    }

    /// Enters the last turn: a run that lasts until `ran_until`, or a wait that outlasts `end`.
    pub(super) fn finish(&mut self, ran_until: u64, end: u64, is_wanted: bool) {
        if let State::Ready(start_ns, cause) = self.state
            && end > start_ns
        {
            self.wait = Some(Wait { ns: end - start_ns, start_ns, cause });
        }
        self.end_turn(ran_until, is_wanted);
    }

    fn end_turn(&mut self, now: u64, is_wanted: bool) {
        let (wait, migrations) = (self.wait.take(), std::mem::take(&mut self.migrations));
        if !is_wanted {
            return;
        }
        if let State::Running(since) = self.state {
            self.turns.run_ns = self.turns.run_ns.saturating_add(now.saturating_sub(since));
        }
        wait.into_iter().for_each(|wait| self.turns.add_wait(wait));
        self.turns.migrations += migrations;
    }

    /// Drops the turn so far, after records were lost.
    pub(super) fn lose_track(&mut self) {
        (self.state, self.wait, self.early_waker) = (State::Asleep(None), None, None);
    }
}
