//! Copies whole stacks in the kernel, with a BPF program.
//!
//! The program runs just before the kernel writes a sample, which has registers and call chains but
//! no stack. It writes the stack in fragments through a `bpf_output` event, one that shares the
//! sample's ring, so the two pair up by their order. A [`Reassembler`] and [`Copies`] join them.

mod copies;
pub(crate) mod freeze;
mod reassembly;

use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::AsFd;

pub(crate) use copies::{Copied, Copies, Wanted};
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perfpipe_formats::kernel::Head;
use perfpipe_formats::{EventKind, limits};
pub(crate) use reassembly::{Accepted, Reassembler, Recipients};
use rustc_hash::FxHashMap;

use crate::bpf::{Builder, Programs, Unavailable};
use crate::events::ResolvedEvent;
use crate::sys::bpf::Program;
use crate::sys::perf::EventFd;
use crate::target::Subject;

/// The most that a sample copies unless the user says otherwise.
pub(crate) const DEFAULT_STACK_BYTES: u32 = 1 << 20;

/// The fields that say where a record comes from. Each takes one word.
const IDENTITY: u64 = (abi::PERF_SAMPLE_IDENTIFIER
    | abi::PERF_SAMPLE_TID
    | abi::PERF_SAMPLE_TIME
    | abi::PERF_SAMPLE_ID
    | abi::PERF_SAMPLE_STREAM_ID
    | abi::PERF_SAMPLE_CPU) as u64;

/// With many CPUs each shadow shrinks, down to the smallest size, to keep all within the total.
const ALL_SHADOWS_BYTES: u32 = 32 << 20;
const SMALLEST_SHADOW_BYTES: u32 = 256 << 10;
/// These three are as in `collector/bpf`.
const COUNTER_WORKSPACES: u32 = 1;
const PROBE_WORKSPACES: u32 = 4;
const SPARE_SHADOW_BYTES: u32 = 4096;

/// The sizes of the workspaces in which the programs keep what they have sent.
#[derive(Clone, Copy)]
pub(crate) struct Shadows {
    per_cpu: u32,
    bytes: u32,
}

impl Shadows {
    /// Sets the programs up to copy at most `stack_bytes` of each stack, on CPUs below `cpus`.
    pub(crate) fn configure(
        builder: &mut Builder,
        cpus: u32,
        stack_bytes: u32,
        (has_probes, has_wakers): (bool, bool),
    ) -> Self {
        let for_events = COUNTER_WORKSPACES + u32::from(has_probes) * PROBE_WORKSPACES;
        let per_cpu = for_events + u32::from(has_wakers);
        builder.set("waker_workspace", if has_wakers { for_events } else { 0 });
        let stack_bytes = stack_bytes.min(limits::STACK_BYTES as u32);
        let share = 1 << (ALL_SHADOWS_BYTES / (cpus * per_cpu)).ilog2();
        let bytes = stack_bytes.next_power_of_two().min(share).max(SMALLEST_SHADOW_BYTES);
        builder.set("stack_bytes", stack_bytes);
        builder.set("shadow_bytes", bytes);
        builder.set("workspaces_per_cpu", per_cpu);
        builder.map("fragment_outputs").set_max_entries(cpus);
        let workspaces = builder.map("workspaces");
        workspaces.set_max_entries(cpus * per_cpu);
        workspaces.set_value_size(workspaces.value_size() + bytes + SPARE_SHADOW_BYTES);
        Self { per_cpu, bytes }
    }

    /// What one of a CPU's shadows holds. It stands still while the CPU has no working output.
    fn read(self, programs: &Programs, cpu: u32, index: u32) -> io::Result<Vec<u8>> {
        let mut workspace = programs.map("workspaces").get(cpu * self.per_cpu + index)?;
        workspace.truncate(workspace.len() - SPARE_SHADOW_BYTES as usize);
        Ok(workspace.split_off(workspace.len() - self.bytes as usize))
    }
}

/// The programs that copy stacks.
pub(crate) struct Capture {
    shadows: Shadows,
    /// By name.
    programs: FxHashMap<&'static str, Program>,
    samples_short_waits: bool,
    /// By the id of a probe or a tracepoint, the event that keeps the program on it.
    twins: FxHashMap<u64, EventFd>,
}

impl Capture {
    /// Loads the programs for events of these `kinds`.
    pub(crate) fn new(
        programs: &Programs,
        shadows: Shadows,
        kinds: &[EventKind],
        samples_short_waits: bool,
    ) -> Result<Self, Unavailable> {
        let mut capture = Self {
            shadows,
            programs: Default::default(),
            samples_short_waits,
            twins: Default::default(),
        };
        for &kind in kinds {
            let name = capture.program_name(kind);
            if let Entry::Vacant(entry) = capture.programs.entry(name) {
                entry.insert(programs.load(name)?);
            }
        }
        Ok(capture)
    }

    fn program_name(&self, kind: EventKind) -> &'static str {
        match kind {
            EventKind::OffCpu if self.samples_short_waits => "leaving_stack",
            EventKind::Tracepoint => "syscall_stack",
            EventKind::Uprobe | EventKind::Uretprobe => "probe_stack",
            _ => "counter_stack",
        }
    }

    /// Whether the off-CPU event's samples are written by a program, and not for every wait.
    pub(crate) fn samples_short_waits(&self) -> bool {
        self.samples_short_waits
    }

    /// Whether a program can run on `event`. The kernel silently drops the hits of a tracepoint or
    /// a kprobe that interrupt one, which a system call never does. A program also runs before any
    /// filter or period.
    pub(crate) fn serves(event: &ResolvedEvent) -> bool {
        let description = &event.description;
        let wants_every_hit = event.filter.is_none() && description.records_every_hit();
        match description.kind() {
            EventKind::Counter | EventKind::Breakpoint | EventKind::OffCpu => true,
            EventKind::Uprobe | EventKind::Uretprobe => wants_every_hit,
            EventKind::Tracepoint => {
                let group = description.name.split(':').next();
                wants_every_hit && matches!(group, Some("syscalls" | "raw_syscalls"))
            }
            _ => false,
        }
    }

    /// Makes a program run for the samples of `event`, which was opened with `attr` for `subject`
    /// on `cpu`, and of the events that inherit from it.
    pub(crate) fn attach(
        &mut self,
        (event, kind): (&EventFd, EventKind),
        attr: &perf_event_attr,
        subject: &Subject,
        cpu: u32,
    ) -> io::Result<()> {
        let program = &self.programs[self.program_name(kind)];
        if attr.type_ != abi::PERF_TYPE_TRACEPOINT {
            return program.attach(event.as_fd());
        }
        // A probe or a tracepoint runs its program once for all its events. That of an inherited
        // event would be taken away when the first child exits, so an idle twin holds it.
        if let Entry::Vacant(entry) = self.twins.entry(attr.config) {
            let mut idle =
                perf_event_attr { type_: attr.type_, config: attr.config, ..Default::default() };
            idle.set_disabled(1);
            let twin = EventFd::open(&idle, subject, Some(cpu), None)?;
            program.attach(twin.as_fd())?;
            entry.insert(twin);
        }
        Ok(())
    }

    /// Sends the stacks of `cpu` through `output`, which was opened with `attr`. An earlier
    /// output of that CPU must have stopped, as it does when the CPU goes offline.
    pub(crate) fn connect(
        &self,
        programs: &Programs,
        cpu: u32,
        (output, attr): (&EventFd, &perf_event_attr),
        recipients: Recipients,
    ) -> io::Result<Reassembler> {
        let shadows =
            (0..self.shadows.per_cpu).map(|index| self.shadows.read(programs, cpu, index));
        let shadows = shadows.collect::<io::Result<_>>()?;
        programs.map("fragment_outputs").set_event(cpu, output.as_fd())?;
        let identity_bytes = 8 * (attr.sample_type & IDENTITY).count_ones() as usize;
        let fragment_offset = Head::BYTES + identity_bytes + size_of::<u32>();
        Ok(Reassembler::new(output.id()?, fragment_offset, shadows, recipients))
    }
}
