//! An event as the kernel needs it, with all that the user's text said about it.

use std::ffi::CString;
use std::io;

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perfpipe_formats::{Event, EventKind};

use super::Generic;
use crate::StackMethod;

/// One event of a recording or a count.
#[derive(Clone)]
pub(crate) struct ResolvedEvent {
    /// Its entry in a stream's header, short of how it is sampled. The first event with a
    /// [`Event::group`] leads that group.
    pub(crate) description: Event,
    /// Several on a hybrid processor, and for an uncore PMU with several instances.
    pub(crate) counters: Vec<Counter>,
    /// Which of the events that all machines share it is, however it was spelt.
    pub(crate) generic: Option<Generic>,
    /// The kernel drops hits that fail this expression.
    pub(crate) filter: Option<CString>,
    pub(crate) role: Role,
    pub(crate) scope: Scope,
    /// A `period` or `freq` term, which overrides the flags.
    pub(crate) rate: Option<Rate>,
    /// Without `-F` or `-c`, the period is 1.
    pub(crate) records_every_hit: bool,
    /// The period is 1 whatever the flags say, because its samples only make sense in pairs.
    pub(crate) always_every_hit: bool,
    /// A `call-graph` term, which overrides the flags.
    pub(crate) stacks: Option<StackMethod>,
    /// A `stack-size` term, likewise.
    pub(crate) stack_bytes: Option<u32>,
    /// It takes stacks without `-g` or `--call-graph`.
    pub(crate) stacks_by_default: bool,
    pub(crate) user_state: UserState,
    /// The user chose among user, kernel and hypervisor mode, so none may be dropped.
    pub(crate) modes_given: bool,
    /// `precise_ip` is a wish: it is lowered until the kernel accepts it.
    pub(crate) lowers_precision: bool,
    /// What a count is multiplied by to be in `display_unit`.
    pub(crate) scale: f64,
    /// The PMU's name for the unit, such as `Joules`; mostly empty.
    pub(crate) display_unit: String,
}

/// An event on one PMU.
#[derive(Clone)]
pub(crate) struct Counter {
    /// Type, configuration and modifiers, and the `sample_type` bits that the event needs.
    pub(crate) attr: perf_event_attr,
    /// `None` for all CPUs.
    pub(crate) cpus: Option<Vec<u32>>,
}

/// What an event does in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Sampled,
    /// The leader of a group with `:S`: each of its samples reads all members.
    ReadsGroup,
    /// Another member of such a group: it takes no samples.
    ReadOnly,
}

/// Where an event has to be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Target,
    /// On every CPU, since it fires in other tasks on the target's behalf.
    SystemWide,
    /// On its PMU's CPUs, since it belongs to no task.
    PmuWide,
}

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rate {
    Period(u64),
    Frequency(u64),
}

/// What `psym` needs of each sample even when no stacks are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UserState {
    None,
    AllRegisters,
    /// A return probe is about to replace the return address.
    RegistersAndStackTop,
}

impl Counter {
    pub(crate) fn new(type_: u32, config: u64) -> Self {
        let size = size_of::<perf_event_attr>() as u32;
        Self { attr: perf_event_attr { type_, size, config, ..Default::default() }, cpus: None }
    }

    pub(crate) fn covers(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
    }
}

impl ResolvedEvent {
    pub(crate) fn new(name: &str, kind: EventKind, unit: &str, counters: Vec<Counter>) -> Self {
        Self {
            description: Event {
                name: name.to_owned(),
                kind: kind.into(),
                unit: unit.to_owned(),
                ..Event::default()
            },
            counters,
            generic: None,
            filter: None,
            role: Role::Sampled,
            scope: Scope::Target,
            rate: None,
            records_every_hit: kind != EventKind::Counter,
            always_every_hit: false,
            stacks: None,
            stack_bytes: None,
            stacks_by_default: kind != EventKind::Tracepoint,
            user_state: UserState::None,
            modes_given: false,
            lowers_precision: false,
            scale: 1.0,
            display_unit: String::new(),
        }
    }

    /// What to open on `cpu`, or `None` if the event's PMU does not serve that CPU.
    pub(crate) fn attr_on(&self, cpu: u32) -> Option<perf_event_attr> {
        self.counters.iter().find(|counter| counter.covers(cpu)).map(|counter| counter.attr)
    }

    pub(crate) fn attrs_mut(&mut self) -> impl Iterator<Item = &mut perf_event_attr> {
        self.counters.iter_mut().map(|counter| &mut counter.attr)
    }

    pub(crate) fn is_software(&self) -> bool {
        self.counters.iter().any(|counter| counter.attr.type_ == abi::PERF_TYPE_SOFTWARE)
    }

    /// Without kernel mode these open, and count 0 whatever happens. A system call's tracepoints
    /// and uprobes fire with the user's registers, so they still count.
    pub(crate) fn happens_only_in_the_kernel(&self) -> bool {
        let switches = ["context-switches", "cpu-migrations", "cgroup-switches"];
        switches.iter().any(|name| self.generic == Generic::named(name))
            || self.description.kind() == EventKind::Tracepoint
                && !self.description.name.starts_with("syscalls:")
    }

    /// Why the kernel answered `error`, where the cause lies in the event and not in permissions
    /// or limits.
    pub(crate) fn refusal(&self, error: &io::Error) -> Option<&'static str> {
        let attr = &self.counters.first()?.attr;
        let is_breakpoint = attr.type_ == abi::PERF_TYPE_BREAKPOINT;
        Some(match error.raw_os_error()? {
            libc::ENOSPC if is_breakpoint => "all of the processor's breakpoint slots are in use",
            libc::EINVAL | libc::EOPNOTSUPP if is_breakpoint => {
                "the address must be a multiple of the length, and x86 cannot watch reads alone \
                 (use :rw)"
            }
            libc::EINVAL if self.filter.is_some() => {
                "the kernel rejects the filter; write it as in 'count > 4096 && comm ~ \"ssh*\"'"
            }
            // The kernel's own ENOTSUPP, from an instruction that it cannot step over.
            524 => "the kernel cannot put a probe on this instruction; try a line further in",
            libc::ENOENT | libc::ENODEV | libc::ENXIO => {
                "this machine has no such counter (virtual machines often have no hardware \
                 counters); see `pcollect --list`"
            }
            libc::EOPNOTSUPP | libc::EINVAL if attr.precise_ip() > 0 => {
                "the processor does not offer this precision; use fewer p modifiers, or :P"
            }
            libc::EINVAL if self.description.group != 0 => {
                "the PMU refuses it in this group, which may need more counters than there are"
            }
            libc::EOPNOTSUPP | libc::EINVAL => {
                "its PMU refuses these settings; some events can only be counted, with pstat and \
                 without modifiers"
            }
            _ => return None,
        })
    }
}
