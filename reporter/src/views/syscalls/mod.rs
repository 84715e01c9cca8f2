//! System calls by process or thread, counted as `strace -c` counts them: when they return.

use std::cmp::Reverse;

use perfpipe_formats::named::{Sample, Tables};
use perfpipe_formats::{Event, Field, Header};
use perfpipe_profile::call_events::syscall_side;
use perfpipe_profile::{Numbering, Summary};
use rustc_hash::FxHashMap;

use super::Coverage;
use super::roster::{Per, Task};
use super::slowest::CallEntry;
use super::timed_calls::{Pairing, Row, Tally, TimedCalls};
use super::timing::{Timing, integer};
use super::view::{Unanswerable, View};
use crate::table::{Cell, Column, Format, Table};

/// A new thread returns from these without having entered them.
const FORKS: [&str; 4] = ["clone", "clone3", "fork", "vfork"];
const EXITS: [&str; 2] = ["exit", "exit_group"];

/// The system call view.
pub type Syscalls = TimedCalls<SyscallPairing>;

/// Pairs the entries of system calls with their exits.
#[derive(Default)]
pub struct SyscallPairing {
    names: Numbering<String>,
    /// The name of each number, by whether the process is a 32-bit one, in the current stream.
    numbers: FxHashMap<(bool, i64), u32>,
    /// By event of the current stream.
    roles: Vec<Option<Role>>,
    /// The call that each thread is in.
    open: FxHashMap<Task, Entry>,
    timings: FxHashMap<(Task, u32), Timing>,
    has_events: bool,
}

/// What one event says about calls.
struct Role {
    /// Every hit of this event and of its counterpart is there, so that they can be paired.
    is_paired: bool,
    /// Its hits are the ones that count as calls.
    counts: bool,
    number: Option<Field>,
    result: Option<Field>,
    /// The call, if the event is about only one.
    name: String,
}

struct Entry {
    details: Option<CallEntry>,
    name: u32,
    time_ns: u64,
    is_wanted: bool,
}

fn roles(header: &Header) -> Vec<Option<Role>> {
    let sides: FxHashMap<_, _> =
        header.events.iter().filter_map(|e| Some((syscall_side(e)?, e))).collect();
    let has_raw = sides.contains_key(&(false, "")) || sides.contains_key(&(true, ""));
    let role = |event: &Event| {
        // Beside the events for all calls, those for one would count it twice.
        let (is_exit, call) =
            syscall_side(event).filter(|(_, call)| call.is_empty() || !has_raw)?;
        let other = sides.get(&(!is_exit, call));
        Some(Role {
            is_paired: event.records_every_hit() && other.is_some_and(|e| e.records_every_hit()),
            counts: is_exit || other.is_none(),
            number: event.field(if call.is_empty() { "id" } else { "__syscall_nr" }).cloned(),
            result: event.field("ret").filter(|_| is_exit).cloned(),
            name: call.to_owned(),
        })
    };
    header.events.iter().map(role).collect()
}

impl Syscalls {
    /// A view that has seen nothing.
    pub fn new(per: Per) -> Self {
        Self::with(SyscallPairing::default(), per)
    }
}

impl Pairing for SyscallPairing {
    fn start(&mut self, header: &Header) {
        self.roles = roles(header);
        self.has_events |= self.roles.iter().any(Option::is_some);
        self.numbers.clear();
    }

    fn abandon(&mut self) -> u64 {
        self.open.drain().filter(|(_, entry)| entry.is_wanted).count() as u64
    }

    fn enter(&mut self, sample: &Sample, is_wanted: bool, tables: &Tables, tally: &mut Tally) {
        let Some(role) = &self.roles[sample.event as usize] else {
            return;
        };
        tally.shown += u64::from(is_wanted);
        let task = tally.roster.meet(sample.thread, tables);
        let number = integer(role.number.as_ref(), sample);
        let mut name_it = || {
            let arch = tables.header().architecture();
            match (
                number.and_then(|n| perfpipe_formats::syscalls::name(arch, sample.is_32_bit, n)),
                number,
            ) {
                (Some(name), _) => self.names.number_of(name),
                (None, Some(n)) if role.name.is_empty() => {
                    self.names.number_of(&*format!("syscall_{n}"))
                }
                _ => self.names.number_of(role.name.as_str()),
            }
        };
        let name = match number {
            Some(number) => *self.numbers.entry((sample.is_32_bit, number)).or_insert_with(name_it),
            None => name_it(),
        };
        if !role.counts {
            if role.is_paired && !EXITS.contains(&self.names[name].as_str()) {
                self.open.insert(
                    task,
                    Entry {
                        details: tally.latest.take(),
                        name,
                        time_ns: sample.time_ns,
                        is_wanted,
                    },
                );
            }
            return;
        }
        let result = integer(role.result.as_ref(), sample);
        let result = result.map(|n| if sample.is_32_bit { i64::from(n as i32) } else { n });
        // The return from a signal handler has lost its number.
        let entry = self.open.remove(&task).filter(|e| e.name == name || number == Some(-1));
        let is_birth = entry.is_none() && result == Some(0) && FORKS.contains(&&*self.names[name]);
        if is_birth || !(is_wanted || entry.as_ref().is_some_and(|entry| entry.is_wanted)) {
            return;
        }
        let name = entry.as_ref().map_or(name, |entry| entry.name);
        let timing = self.timings.entry((task.within(tally.per), name)).or_default();
        timing.count(sample.period.max(1), result);
        if let Some(entry) = entry {
            let ns = sample.time_ns.saturating_sub(entry.time_ns);
            timing.durations.add(ns);
            if let Some((slowest, details)) = tally.slowest.as_mut().zip(entry.details) {
                slowest.add(&details, (task, &self.names[name]), (ns, result), tables);
            }
        }
        tally.is_sampled |= !tables.event(sample.event).records_every_hit();
    }
}

impl View for Syscalls {
    fn table(&self, summary: &Summary, _: Format) -> Result<(Table, Coverage), Unanswerable> {
        let SyscallPairing { has_events, timings, names, .. } = &self.pairing;
        if !has_events {
            let cure = "record them with `pcollect --syscalls -- COMMAND`";
            return Err(Unanswerable(format!("the input has no system call events: {cure}")));
        }
        let mut calls = FxHashMap::<Task, u64>::default();
        for ((task, _), timing) in timings {
            let sum = calls.entry(*task).or_default();
            *sum = sum.saturating_add(timing.calls);
        }
        let mut rows: Vec<_> = timings.iter().collect();
        rows.sort_by_key(|((task, name), timing)| {
            let size = (timing.durations.total(), timing.calls);
            (Reverse(calls[task]), *task, Reverse(size), &names[*name])
        });
        let rows = rows.into_iter().map(|(&(group, name), timing)| Row {
            group,
            names: vec![Cell::name(&names[name])],
            timing,
            totals_ns: [timing.durations.total()],
        });
        let columns = (vec![Column::new("syscall", "Syscall")], [Column::new("total_ns", "Total")]);
        Ok(self.tally.table(columns, rows, summary, Column::new("syscall", "Syscall")))
    }
}
