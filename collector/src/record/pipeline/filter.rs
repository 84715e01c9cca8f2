//! Drops the records that are not about the target, or that say the same thing twice.

use std::collections::VecDeque;

use perfpipe_formats::kernel::Parsed;
use perfpipe_formats::raw::{Comm, Record, Sample};
use perfpipe_formats::{EventKind, Field};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::events::{ResolvedEvent, Scope};
use crate::target::own_pipeline::OwnPipeline;
use crate::target::tasks::Stat;

/// A thread still has records for a moment after its exit record.
const AFTERLIFE_NS: u64 = 1_000_000_000;
/// Past this many, the names of other tasks are sent anew.
const MOST_BYSTANDERS: usize = 4096;

/// What to do with an event's samples.
enum Rule {
    Keep,
    /// The idle task does not wait for anything.
    NotIdle,
    /// Each hit in the pipeline would be written, and so cause more hits.
    NotOwnPipeline,
    /// The event is on whole CPUs, so it also sees the command before its `exec`.
    AfterExec,
    /// Keep those in which a thread of the target runs, or is named by one of these fields.
    AboutTarget(Vec<Field>),
}

pub(crate) struct RecordFilter {
    rules: Vec<Rule>,
    /// The command, until its `exec`.
    held_command: Option<u32>,
    /// The collector's own thread that has the events.
    placeholder: Option<u32>,
    /// Only a recording of whole CPUs can see it.
    pipeline: Option<OwnPipeline>,
    /// By thread. `None` unless some thread may have both events of its own and inherited ones.
    event_ids: Option<FxHashMap<u32, EventIds>>,
    /// The target's threads, if any rule needs them.
    members: Option<FxHashSet<u32>>,
    /// The side band shows nothing but the target.
    forks_are_members: bool,
    /// Tasks outside the target whose names have been sent.
    bystanders: FxHashSet<u32>,
    /// When threads exited, in order, and the last exit of each.
    exits: VecDeque<(u64, u32)>,
    exited: FxHashMap<u32, u64>,
}

/// The one id that is heard for a thread, on each CPU and from each source.
type EventIds = FxHashMap<(u32, IdKind), u64>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum IdKind {
    SideBand,
    Switches,
    Event(u32),
}

impl RecordFilter {
    /// `threads` are the target's at the start, or `None` if every task counts as the target. A
    /// cgroup starts with none, and its threads are learnt from their switches.
    pub(crate) fn new(
        events: &[ResolvedEvent],
        threads: Option<FxHashSet<u32>>,
        pipeline: Option<OwnPipeline>,
        has_duplicates: bool,
    ) -> Self {
        let rule = |event: &ResolvedEvent| {
            let is_task = |field: &&Field| field.name == "pid" || field.name.ends_with("_pid");
            if event.scope == Scope::SystemWide && threads.is_some() {
                Rule::AboutTarget(
                    event.description.fields.iter().filter(is_task).cloned().collect(),
                )
            } else if event.description.kind() == EventKind::OffCpu {
                Rule::NotIdle
            } else if event.scope == Scope::Target && event.records_every_hit {
                Rule::NotOwnPipeline
            } else {
                Rule::Keep
            }
        };
        let rules: Vec<Rule> = events.iter().map(rule).collect();
        let members =
            threads.filter(|_| rules.iter().any(|rule| matches!(rule, Rule::AboutTarget(_))));
        Self {
            rules,
            held_command: None,
            placeholder: None,
            pipeline,
            event_ids: has_duplicates.then(FxHashMap::default),
            forks_are_members: members.as_ref().is_some_and(|members| !members.is_empty()),
            members,
            bystanders: FxHashSet::default(),
            exits: VecDeque::new(),
            exited: FxHashMap::default(),
        }
    }

    /// Says which events BPF picks the target's samples for, and which process is the command if
    /// that is the target.
    pub(crate) fn with_filtered(mut self, filtered: &[bool], command: Option<u32>) -> Self {
        let rules = self.rules.iter_mut().zip(filtered);
        rules.filter(|(_, filtered)| **filtered).for_each(|(rule, _)| *rule = Rule::AfterExec);
        Self { held_command: command, ..self }
    }

    /// Leaves out the thread `placeholder`, which runs when the collector is stopped and continued.
    pub(crate) fn without(self, placeholder: Option<u32>) -> Self {
        Self { placeholder, ..self }
    }

    /// Whether to keep a record from `cpu`. Records must come in time order.
    pub(super) fn keeps(&mut self, parsed: &mut Parsed, cpu: u32) -> bool {
        if self.event_ids.is_some() || self.members.is_some() {
            self.follow_threads(parsed);
        }
        if self.is_duplicate(parsed, cpu) {
            return false;
        }
        match &mut parsed.record {
            Record::Switch(_) | Record::Sample(_) if self.placeholder == Some(parsed.tid) => false,
            // A thread that has been reaped has no id left.
            Record::Switch(switch) => switch.tid != 0 && switch.tid != u32::MAX,
            Record::Sample(sample) => self.keeps_sample(sample),
            Record::Comm(comm) if comm.exec && self.held_command == Some(comm.pid) => {
                self.held_command = None;
                true
            }
            _ => true,
        }
    }

    fn follow_threads(&mut self, parsed: &Parsed) {
        let is_over = |(time_ns, _): &mut (u64, u32)| *time_ns + AFTERLIFE_NS < parsed.time_ns;
        while let Some((time_ns, tid)) = self.exits.pop_front_if(is_over) {
            if self.exited.get(&tid) == Some(&time_ns) {
                self.forget(tid);
            }
        }
        let member = match &parsed.record {
            Record::Exit(exit) => {
                self.exits.push_back((exit.time_ns, exit.tid));
                self.exited.insert(exit.tid, exit.time_ns);
                None
            }
            Record::Fork(fork) => {
                self.forget(fork.tid);
                let is_heir = self.members.as_ref().is_some_and(|it| it.contains(&fork.parent_tid));
                (self.forks_are_members && is_heir).then_some(fork.tid)
            }
            Record::Switch(switch) => Some(switch.tid).filter(|&tid| tid != 0 && tid != u32::MAX),
            _ => None,
        };
        if let Some(members) = &mut self.members {
            members.extend(member);
        }
    }

    fn forget(&mut self, tid: u32) {
        self.exited.remove(&tid);
        self.bystanders.remove(&tid);
        self.event_ids.iter_mut().for_each(|event_ids| drop(event_ids.remove(&tid)));
        self.members.iter_mut().for_each(|members| _ = members.remove(&tid));
    }

    fn is_duplicate(&mut self, parsed: &Parsed, cpu: u32) -> bool {
        let Some(event_ids) = &mut self.event_ids else { return false };
        let source = match &parsed.record {
            Record::Sample(sample) if sample.wakes != 0 => return false,
            Record::Sample(sample) => match self.rules[sample.event as usize] {
                Rule::AfterExec | Rule::AboutTarget(_) => return false,
                // Such a sample stands in for one that BPF could not write through its own event.
                Rule::NotIdle if sample.kernel_chain.is_empty() => return false,
                Rule::Keep | Rule::NotIdle | Rule::NotOwnPipeline => IdKind::Event(sample.event),
            },
            Record::Switch(_) => IdKind::Switches,
            Record::Lost(_) | Record::Throttle(_) | Record::Wakeup(_) | Record::SwitchesLost(_) => {
                return false;
            }
            _ => IdKind::SideBand,
        };
        *event_ids.entry(parsed.tid).or_default().entry((cpu, source)).or_insert(parsed.id)
            != parsed.id
    }

    fn keeps_sample(&mut self, sample: &mut Sample) -> bool {
        match (&self.rules[sample.event as usize], &self.members) {
            (Rule::NotIdle, _) => sample.tid != 0,
            (Rule::AfterExec, _) => self.held_command != Some(sample.pid),
            (Rule::NotOwnPipeline, _) => {
                self.pipeline.as_mut().is_none_or(|own| !own.contains(sample.pid, sample.time_ns))
            }
            (Rule::AboutTarget(fields), Some(members)) if !members.contains(&sample.tid) => {
                // Another program's memory is none of this recording's business.
                (sample.stack, sample.user_chain, sample.registers) = Default::default();
                sample.register_mask = 0;
                let tids = fields.iter().filter_map(|f| f.read(&sample.fields)?.as_integer());
                tids.filter_map(|tid| u32::try_from(tid).ok()).any(|tid| members.contains(&tid))
            }
            _ => true,
        }
    }

    /// The name of the task in which a kept sample fired, if the stream has no other word of it.
    pub(super) fn introduction(&mut self, record: &Record) -> Option<Record> {
        let (Record::Sample(sample), Some(members)) = (record, &self.members) else { return None };
        let Sample { time_ns, pid, tid, .. } = **sample;
        if self.bystanders.len() >= MOST_BYSTANDERS {
            self.bystanders.clear();
        }
        let is_new =
            self.forks_are_members && !members.contains(&tid) && self.bystanders.insert(tid);
        let name = is_new.then(|| Stat::of(tid))??.name;
        Some(Record::Comm(Comm { time_ns, pid, tid, name, exec: false }))
    }
}
