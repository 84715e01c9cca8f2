//! Turns one recording's scheduler tracepoints, or its bare switch records, into timelines.

use perfpipe_formats::named::{Sample, State, Switch, Tables};
use perfpipe_formats::{Event, Field, Header, Value};
use perfpipe_profile::Numbering;
use perfpipe_profile::call_events::tracepoint;
use rustc_hash::FxHashMap;

use super::task::{Actor, Cause, Timeline, Turns};
use crate::views::roster::Task;
use crate::views::timing::integer;
use crate::views::wakeups::has_wakers;

/// The bits of `prev_state` that are all clear if the thread can still run.
const SLEEP_STATES: i64 = 0xff;
/// Where every tracepoint has `common_flags`, and the bits there for hard and soft interrupts.
const FLAGS_OFFSET: usize = 2;
const IN_INTERRUPT: u8 = 0x18;
const IN_SOFTIRQ: u8 = 0x10;
/// A packet for this machine itself is delivered in a softirq within the call that sends it, which
/// takes less than this.
const DELIVERY_NS: u64 = 500_000;

enum Role {
    Switch { prev: Field, state: Field, next: Field, next_name: Box<Field> },
    Wake(Field),
    Migrate(Field),
    Send,
}

#[derive(Default)]
struct Thread {
    timeline: Timeline,
    /// Known once there is a record in its own name.
    task: Option<Task>,
    /// What the filters made of its latest switch.
    is_wanted: bool,
    has_switch_records: bool,
    latest_ns: u64,
    /// When it last handed a packet to this machine itself.
    sent_ns: Option<u64>,
}

#[derive(Default)]
pub(super) struct Recording {
    /// By event.
    roles: Vec<Option<Role>>,
    start_ns: u64,
    traces_switches: bool,
    traces_migrations: bool,
    /// Its waits say who ended them.
    has_wakers: bool,
    has_switch_records: bool,
    threads: Threads,
}

#[derive(Default)]
struct Threads {
    by_tid: FxHashMap<u32, Thread>,
    has_lost_records: bool,
}

impl Threads {
    fn get(&mut self, tid: u32) -> &mut Thread {
        self.by_tid.entry(tid).or_insert_with(|| {
            let mut thread = Thread::default();
            // Its first records may be among those lost.
            if self.has_lost_records {
                thread.timeline.lose_track();
            }
            thread
        })
    }
}

impl Recording {
    pub(super) fn new(header: &Header) -> Self {
        let name = |event: &'_ Event| tracepoint(&event.name, "sched").map(str::to_owned);
        let has = |wanted: &str| header.events.iter().any(|e| name(e).as_deref() == Some(wanted));
        // sched_wakeup can fire on the woken thread's CPU, where the waker is no longer known.
        let wake = if has("sched_waking") { "sched_waking" } else { "sched_wakeup" };
        let role = |event: &Event| {
            let field = |name| event.field(name).cloned();
            if tracepoint(&event.name, "net") == Some("netif_rx") {
                return Some(Role::Send);
            }
            match name(event).filter(|_| event.records_every_hit())?.as_str() {
                "sched_switch" => Some(Role::Switch {
                    prev: field("prev_pid")?,
                    state: field("prev_state")?,
                    next: field("next_pid")?,
                    next_name: field("next_comm")?.into(),
                }),
                "sched_migrate_task" => field("pid").map(Role::Migrate),
                name if name == wake || name == "sched_wakeup_new" => field("pid").map(Role::Wake),
                _ => None,
            }
        };
        let roles: Vec<_> = header.events.iter().map(role).collect();
        Self {
            traces_switches: roles.iter().any(|role| matches!(role, Some(Role::Switch { .. }))),
            traces_migrations: roles.iter().any(|role| matches!(role, Some(Role::Migrate(_)))),
            has_wakers: header.events.iter().any(has_wakers),
            roles,
            start_ns: header.start_ns,
            ..Self::default()
        }
    }

    pub(super) fn has_switches(&self) -> bool {
        self.traces_switches || self.has_switch_records
    }

    pub(super) fn has_wake_ups(&self) -> bool {
        self.has_wakers || self.roles.iter().any(|role| matches!(role, Some(Role::Wake(_))))
    }

    /// Enters a sample of `task`, and returns whether it is one of the scheduler's.
    pub(super) fn sample(
        &mut self,
        (sample, task, is_wanted): (&Sample, Task, bool),
        names: &mut Numbering<String>,
        tables: &Tables,
    ) -> bool {
        let now = sample.time_ns.saturating_sub(self.start_ns);
        let tid = |field| integer(Some(field), sample).unwrap_or(0) as u32;
        let context = sample.fields.get(FLAGS_OFFSET).map_or(0, |flags| flags & IN_INTERRUPT);
        let threads = &mut self.threads;
        match &self.roles[sample.event as usize] {
            None => {
                let thread = threads.get(task.tid.unwrap_or(0));
                thread.latest_ns = thread.latest_ns.max(now);
                if let Some(waker) = sample.waker.filter(|_| !self.traces_switches) {
                    let name = names.number(waker.kind().describe(tables.string(waker.name)));
                    let tid = (waker.thread != 0).then(|| tables.thread(waker.thread).tid);
                    let asleep_ns =
                        if sample.state() == State::Runnable { 0 } else { sample.period };
                    thread.timeline.wake(now.saturating_add(asleep_ns), Actor { name, tid });
                }
                return false;
            }
            Some(Role::Migrate(pid)) => threads.get(tid(pid)).timeline.migrate(),
            Some(Role::Send) if context != 0 => {}
            Some(Role::Send) => threads.get(task.tid.unwrap_or(0)).sent_ns = Some(now),
            Some(Role::Wake(pid)) => {
                let sent_ns = task.tid.and_then(|tid| threads.by_tid.get(&tid)?.sent_ns);
                let is_sender = context == IN_SOFTIRQ
                    && sent_ns.is_some_and(|ns| now.saturating_sub(ns) < DELIVERY_NS);
                let name = tables.string(tables.thread(sample.thread).name);
                let waker = match task.tid.filter(|&tid| tid != 0 && (context == 0 || is_sender)) {
                    Some(tid) => Actor { name: names.number_of(name), tid: Some(tid) },
                    None => Actor { name: names.number_of("[interrupt]"), tid: None },
                };
                threads.get(tid(pid)).timeline.wake(now, waker);
            }
            Some(Role::Switch { prev, state, next, next_name }) => {
                let can_run = integer(Some(state), sample).unwrap_or(0) & SLEEP_STATES == 0;
                let preemption = can_run.then(|| match next_name.read(&sample.fields) {
                    Some(Value::Text(name)) => Cause::Preempted(Some(Actor {
                        name: names.number_of(&*name),
                        tid: Some(tid(next)),
                    })),
                    _ => Cause::Preempted(None),
                });
                let thread = threads.get(tid(prev));
                // A thread that has exited is no longer known by its number in its last sample.
                let is_own = task.tid == Some(tid(prev));
                if is_own || thread.task.is_none() {
                    thread.task = Some(Task { tid: Some(tid(prev)), ..task });
                    thread.is_wanted = is_wanted;
                }
                thread.timeline.switch_out(now, preemption, thread.is_wanted);
                let cpu = sample.cpu.filter(|_| !self.traces_migrations);
                threads.get(tid(next)).timeline.switch_in(now, cpu);
            }
        }
        true
    }

    pub(super) fn switch(&mut self, switch: &Switch, task: Task, is_wanted: bool) {
        let now = switch.time_ns.saturating_sub(self.start_ns);
        let thread = self.threads.get(task.tid.unwrap_or(0));
        (self.has_switch_records, thread.has_switch_records) = (true, true);
        thread.latest_ns = now;
        if !self.traces_switches || thread.task.is_none() {
            (thread.task, thread.is_wanted) = (Some(task), is_wanted);
        }
        // The tracepoint of the same switch comes first and says more, but the kernel omits some.
        if self.traces_switches && thread.timeline.is_running() != switch.out {
            return;
        }
        if switch.out {
            let preemption = switch.preempted.then_some(Cause::Preempted(None));
            thread.timeline.switch_out(now, preemption, thread.is_wanted);
        } else {
            thread.timeline.switch_in(now, Some(switch.cpu).filter(|_| !self.traces_migrations));
        }
    }

    pub(super) fn lose_track(&mut self) {
        self.threads.has_lost_records = true;
        self.threads.by_tid.values_mut().for_each(|thread| thread.timeline.lose_track());
    }

    /// The turns of each thread. Where there are switch records, only the target's threads have
    /// them; the others are bystanders, of whose turns the tracepoints have only a part.
    pub(super) fn finish(self, end_ns: u64) -> impl Iterator<Item = (Task, Turns)> {
        let Self { start_ns, traces_switches, has_switch_records, .. } = self;
        self.threads.by_tid.into_iter().filter_map(move |(tid, mut thread)| {
            let end = end_ns.saturating_sub(start_ns);
            // A thread that exits leaves no last switch record.
            let ran_until = if traces_switches { end } else { thread.latest_ns };
            thread.timeline.finish(ran_until, end, thread.is_wanted);
            let turns = thread.timeline.turns;
            let is_target = tid != 0 && thread.has_switch_records == has_switch_records;
            let is_shown = is_target && (turns.switches > 0 || turns.run_ns > 0);
            Some((thread.task.filter(|_| is_shown)?, turns))
        })
    }
}
