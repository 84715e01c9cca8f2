//! Applies a filter to one stream after another. Names are matched once for each thread, frame
//! and stack, and every criterion is tried on every sample, so that each can say whether it ever
//! matched.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use perfpipe_formats::named::{Sample, StackId, State, Switch, Tables, ThreadId};
use perfpipe_formats::{Event, Header, Lost};

use super::condition::Conditions;
use super::criteria::{Filter, state_name};
use super::stack_test::{StackTest, Verdicts};
use super::time::TimeRange;
use crate::cgroup::CgroupKey;
use crate::dates::format_date;
use crate::edit::ShownFrames;
use crate::names::{Choice, NamePattern, complaint};
use crate::short_name::without_parameters;

#[derive(Default)]
struct Memos {
    threads: Verdicts,
    modules: Verdicts,
}

pub(crate) struct Selector {
    pids: Choice,
    tids: Choice,
    events: Choice,
    comms: Choice,
    cgroups: [Choice; 4],
    modules: Choice,
    /// `modules` is asked about the innermost of these.
    shown: ShownFrames,
    functions: StackTest,
    ignored: StackTest,
    roots: StackTest,
    hosts: Choice,
    weights: Choice,
    states: Choice,
    labels: BTreeMap<String, Choice>,
    label_keys: BTreeSet<String>,
    conditions: Conditions,
    cpus: Vec<RangeInclusive<u32>>,
    seen_cpus: BTreeSet<u32>,
    time: Option<TimeRange>,
    time_has_matched: bool,
    latest_offset_ns: u64,
    /// The same as a time of day, if a recording has that.
    latest_wall_ns: Option<u64>,
    looks_into_samples: bool,
    window: Range<u64>,
    wants_stream: bool,
    wanted_events: Vec<bool>,
    memos: Memos,
}

impl Selector {
    pub(crate) fn new(filter: &Filter) -> Self {
        let numbers = |flag, ids: &[u32]| {
            Choice::new(flag, ids.iter().map(|id| NamePattern::new(&id.to_string())))
        };
        let label = |key: &String| {
            let same = filter.labels.iter().filter(|label| label.key == *key);
            let values = same.map(|label| NamePattern::new(&label.value));
            (key.clone(), Choice::new(&format!("--label {key}="), values))
        };
        let states = filter.states.iter().map(|&state| NamePattern::new(state_name(state)));
        Self {
            pids: numbers("-p ", &filter.pids),
            tids: numbers("-t ", &filter.tids),
            events: Choice::new("-e ", filter.events.clone()),
            cgroups: std::array::from_fn(|at| {
                Choice::new(
                    &format!("--{} ", CgroupKey::ALL[at].name()),
                    filter.cgroups[at].clone(),
                )
            }),
            comms: Choice::new("--comm ", filter.comms.clone()),
            modules: Choice::new("--module ", filter.modules.clone()),
            shown: filter.edits.shown,
            functions: StackTest::new("--function ", &filter.functions),
            ignored: StackTest::new("--ignore ", &filter.ignored),
            roots: StackTest::new("--root ", &filter.edits.roots),
            hosts: Choice::new("--host ", filter.hosts.clone()),
            weights: Choice::new("--weight ", filter.weight.as_deref().map(NamePattern::new)),
            states: Choice::new("--state ", states),
            labels: filter.labels.iter().map(|wanted| label(&wanted.key)).collect(),
            label_keys: BTreeSet::new(),
            conditions: Conditions::new(&filter.fields),
            cpus: filter.cpus.clone(),
            seen_cpus: BTreeSet::new(),
            time: filter.time,
            time_has_matched: false,
            latest_offset_ns: 0,
            latest_wall_ns: None,
            looks_into_samples: filter.looks_into_samples(),
            window: 0..u64::MAX,
            wants_stream: true,
            wanted_events: Vec::new(),
            memos: Memos::default(),
        }
    }

    /// Begins a stream, and returns whether each of its events is wanted.
    pub(crate) fn start(&mut self, header: &Header) -> &[bool] {
        self.window = self.time.unwrap_or_default().on_clock(header);
        self.wants_stream = self.hosts.accepts(&[&header.host]);
        for (key, values) in &mut self.labels {
            self.wants_stream &= values.accepts(header.label(key).as_slice());
            self.label_keys.extend(header.labels.iter().map(|label| label.key.clone()));
        }
        self.wanted_events = header.events.iter().map(|event| self.wants_event(event)).collect();
        &self.wanted_events
    }

    pub(crate) fn wants_stream(&self) -> bool {
        self.wants_stream
    }

    pub(crate) fn has_time_range(&self) -> bool {
        self.time.is_some()
    }

    /// How much of the sample's period is wanted: all, the part of a wait or gap that lies in the time
    /// range, or `None`.
    pub(crate) fn select(&mut self, sample: &Sample, tables: &Tables) -> Option<u64> {
        let mut accepted = self.wants_stream & self.wanted_events[sample.event as usize];
        if self.looks_into_samples {
            accepted &= self.wants_thread(sample.thread, tables)
                & self.wants_cpu(sample.cpu)
                & self.wants_module(sample.stack, tables)
                & self.functions.finds(sample, tables).unwrap_or(true)
                & !self.ignored.finds(sample, tables).unwrap_or(false)
                & self.roots.finds_function(sample, tables).unwrap_or(true)
                & self.states.accepts(&[state_name(sample.state())])
                & self.conditions.accept(tables.event(sample.event), &sample.fields);
        }
        self.part_in_window(sample, tables.header()).filter(|_| accepted)
    }

    pub(crate) fn wants_switch(&mut self, switch: &Switch, tables: &Tables) -> bool {
        let is_in_window = self.window.contains(&switch.time_ns);
        self.time_has_matched |= is_in_window;
        self.wants_thread(switch.thread, tables)
            & self.wants_cpu(Some(switch.cpu))
            & (self.wants_stream && is_in_window)
    }

    pub(crate) fn wants_loss(&self, lost: &Lost) -> bool {
        self.wants_stream
            && self.wanted_events[lost.event as usize]
            && self.window.contains(&lost.time_ns)
    }

    /// One line for each criterion that has matched nothing.
    pub(crate) fn complaints(&self) -> Vec<String> {
        let Self { hosts, events, pids, tids, comms, modules, states, weights, .. } = self;
        let [functions, ignored, roots] =
            [&self.functions, &self.ignored, &self.roots].map(|test| &test.functions);
        let choices =
            [hosts, events, pids, tids, comms, modules, functions, ignored, roots, states, weights];
        let mut lines: Vec<_> =
            choices.into_iter().chain(&self.cgroups).flat_map(Choice::complaints).collect();
        for (key, values) in &self.labels {
            if self.label_keys.contains(key) {
                lines.extend(values.complaints());
            } else {
                lines.push(complaint(&format!("the key in --label {key}"), key, &self.label_keys));
            }
        }
        lines.extend(self.conditions.complaints());
        if !self.cpus.is_empty() && !self.seen_cpus.iter().any(|&cpu| self.has_cpu(cpu)) {
            lines.push(complaint("-C", "\0", &self.seen_cpus.iter().map(u32::to_string).collect()));
        }
        if let Some(time) = self.time.filter(|_| !self.time_has_matched) {
            let cause = match (time.has_dates(), self.latest_wall_ns) {
                (false, _) => {
                    format!("the last sample is at {:.3}s", self.latest_offset_ns as f64 / 1e9)
                }
                (true, Some(ns)) => format!("the last sample is at {}", format_date(ns)),
                (true, None) => "no sample has a time of day".to_owned(),
            };
            lines.push(format!("--time matches nothing; {cause}"));
        }
        lines
    }

    fn wants_event(&mut self, event: &Event) -> bool {
        if event.internal {
            return false;
        }
        self.conditions.meet(event);
        let name = event.name.as_str();
        let is_modifiers = |text: &str| text.chars().all(|c| "ukhpPGHSDIWeb".contains(c));
        let plain = name.rsplit_once(':').filter(|(_, end)| is_modifiers(end));
        let plain = without_parameters(plain.map_or(name, |(start, _)| start));
        let fields: Vec<&str> = event.fields.iter().map(|field| field.name.as_str()).collect();
        self.events.accepts(&[name, plain, plain.rsplit(':').next().unwrap_or(plain)])
            & self.weights.accepts(&fields)
    }

    fn part_in_window(&mut self, sample: &Sample, header: &Header) -> Option<u64> {
        if self.time.is_none() {
            return Some(sample.period);
        }
        let offset = sample.time_ns.saturating_sub(header.origin_ns.unwrap_or(header.start_ns));
        self.latest_wall_ns = self.latest_wall_ns.max(header.wall_ns(sample.time_ns));
        self.latest_offset_ns = self.latest_offset_ns.max(offset);
        let part = if sample.state() == State::Cpu && !sample.is_gap() {
            self.window.contains(&sample.time_ns).then_some(sample.period)
        } else {
            let end = sample.time_ns.saturating_add(sample.period).min(self.window.end);
            end.checked_sub(sample.time_ns.max(self.window.start)).filter(|&ns| ns > 0)
        };
        self.time_has_matched |= part.is_some();
        part
    }

    fn wants_thread(&mut self, id: ThreadId, tables: &Tables) -> bool {
        *self.memos.threads.entry(id, tables).get_or_insert_with(|| {
            let thread = tables.thread(id);
            let names = [tables.string(thread.name), tables.string(thread.process_name)];
            self.pids.accepts(&[&thread.pid.to_string()])
                & self.tids.accepts(&[&thread.tid.to_string()])
                & self.comms.accepts(&names)
                & CgroupKey::ALL.into_iter().zip(&mut self.cgroups).fold(
                    true,
                    |all, (key, choice)| {
                        all & key.accepted_by(choice, tables.string(thread.cgroup))
                    },
                )
        })
    }

    fn has_cpu(&self, cpu: u32) -> bool {
        self.cpus.iter().any(|range| range.contains(&cpu))
    }

    fn wants_cpu(&mut self, cpu: Option<u32>) -> bool {
        if self.cpus.is_empty() {
            return true;
        }
        self.seen_cpus.extend(cpu);
        cpu.is_some_and(|cpu| self.has_cpu(cpu))
    }

    fn wants_module(&mut self, stack: StackId, tables: &Tables) -> bool {
        let frame = tables.frames(stack).find(|&id| self.shown.has(id, tables)).unwrap_or(0);
        let id = tables.frame(frame).module;
        *self
            .memos
            .modules
            .entry(id, tables)
            .get_or_insert_with(|| self.modules.accepts_module(id, tables))
    }
}
