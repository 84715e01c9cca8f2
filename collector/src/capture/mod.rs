//! Copies whole stacks in the kernel, with a BPF program.
//!
//! The program runs just before the kernel writes a sample, which has registers and call chains but
//! no stack. It writes the stack in fragments through a `bpf_output` event, one that shares the
//! sample's ring, so the two pair up by their order. A [`Reassembler`] joins them.

mod freeze;
mod reassembly;

use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perfpipe_formats::kernel::Head;
use perfpipe_formats::{EventKind, limits};
pub(crate) use reassembly::Reassembler;
use rustc_hash::FxHashMap;

use crate::bpf::{self, Builder, Programs};
use crate::events::ResolvedEvent;
use crate::sys::bpf::Program;
use crate::sys::perf::EventFd;
use crate::target::{Subject, cpus};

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

/// Why stacks cannot be copied with BPF here. It reads as the notice of the fallback.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("stacks end at the kernel's 64 KiB copy: deeper ones need BPF, which {0}")]
    Bpf(#[from] bpf::Unavailable),
    #[error(
        "stacks end at the kernel's 64 KiB copy: copying deeper ones with BPF can freeze this \
         kernel; Linux 6.1.36, 6.3.10 and 6.4 have the fix"
    )]
    MayFreeze,
}

/// The loaded programs. Stacks are copied until it is dropped.
pub(crate) struct Capture {
    programs: Programs,
    workspaces_per_cpu: u32,
    shadow_bytes: u32,
    for_counters: Program,
    for_probes: Option<Program>,
    /// By a probe's id, the event that keeps the program on it.
    probes: FxHashMap<u64, EventFd>,
}

impl Capture {
    /// Loads programs that copy at most `stack_bytes` of each stack.
    pub(crate) fn new(stack_bytes: u32, has_probes: bool) -> Result<Self, Unavailable> {
        let mut builder = Builder::new()?;
        if freeze::is_possible() {
            return Err(Unavailable::MayFreeze);
        }
        builder.set_kernel_offsets()?;
        let cpus = cpus::present().map_err(bpf::Unavailable::from)?.last().map_or(1, |n| n + 1);
        let workspaces_per_cpu = COUNTER_WORKSPACES + u32::from(has_probes) * PROBE_WORKSPACES;
        let stack_bytes = stack_bytes.min(limits::STACK_BYTES as u32);
        let share = 1 << (ALL_SHADOWS_BYTES / (cpus * workspaces_per_cpu)).ilog2();
        let shadow_bytes = stack_bytes.next_power_of_two().min(share).max(SMALLEST_SHADOW_BYTES);
        builder.set("stack_bytes", stack_bytes);
        builder.set("shadow_bytes", shadow_bytes);
        builder.set("workspaces_per_cpu", workspaces_per_cpu);
        builder.map("fragment_outputs").set_max_entries(cpus);
        let workspaces = builder.map("workspaces");
        workspaces.set_max_entries(cpus * workspaces_per_cpu);
        workspaces.set_value_size(workspaces.value_size() + shadow_bytes + SPARE_SHADOW_BYTES);
        let programs = builder.finish()?;
        Ok(Self {
            for_counters: programs.load("counter_stack")?,
            for_probes: has_probes.then(|| programs.load("probe_stack")).transpose()?,
            programs,
            workspaces_per_cpu,
            shadow_bytes,
            probes: FxHashMap::default(),
        })
    }

    /// Whether the program can run on `event`. On a tracepoint or a kprobe it would run in every
    /// process, and the kernel would silently drop the hits that interrupt it. It also runs before
    /// any filter or period.
    pub(crate) fn serves(event: &ResolvedEvent) -> bool {
        match event.description.kind() {
            EventKind::Counter | EventKind::Breakpoint | EventKind::OffCpu => true,
            EventKind::Uprobe | EventKind::Uretprobe => {
                event.filter.is_none() && event.description.records_every_hit()
            }
            _ => false,
        }
    }

    /// Makes the program run for the samples of `event`, which was opened with `attr` for `subject`
    /// on `cpu`, and of the events that inherit from it.
    pub(crate) fn attach(
        &mut self,
        event: &EventFd,
        attr: &perf_event_attr,
        subject: &Subject,
        cpu: u32,
    ) -> io::Result<()> {
        let is_probe = attr.type_ == abi::PERF_TYPE_TRACEPOINT;
        let Some(program) = self.for_probes.as_ref().filter(|_| is_probe) else {
            return self.for_counters.attach(event.as_fd());
        };
        // A probe runs its program once for all its events. That of an inherited event would be
        // taken away when the first child exits, so an idle twin holds it.
        if let Entry::Vacant(entry) = self.probes.entry(attr.config) {
            let mut idle =
                perf_event_attr { type_: attr.type_, config: attr.config, ..Default::default() };
            idle.set_disabled(1);
            let twin = EventFd::open(&idle, subject, Some(cpu), None)?;
            program.attach(twin.as_fd())?;
            entry.insert(twin);
        }
        Ok(())
    }

    /// Sends the stacks of `cpu` through `bpf_output`, which was opened with `attr` and has the id
    /// `id`. An earlier BPF output event of that CPU must have stopped, as it does when the CPU
    /// goes offline.
    pub(crate) fn connect(
        &self,
        cpu: u32,
        bpf_output: BorrowedFd<'_>,
        id: u64,
        attr: &perf_event_attr,
    ) -> io::Result<Reassembler> {
        let shadows = (0..self.workspaces_per_cpu).map(|index| self.shadow(cpu, index));
        let shadows = shadows.collect::<io::Result<_>>()?;
        self.programs.map("fragment_outputs").set_event(cpu, bpf_output)?;
        let identity_bytes = 8 * (attr.sample_type & IDENTITY).count_ones() as usize;
        let fragment_offset = Head::BYTES + identity_bytes + size_of::<u32>();
        Ok(Reassembler::new(id, fragment_offset, shadows))
    }

    /// What one of a CPU's shadows holds. It stands still while the CPU has no working output.
    fn shadow(&self, cpu: u32, index: u32) -> io::Result<Vec<u8>> {
        let mut workspace =
            self.programs.map("workspaces").get(cpu * self.workspaces_per_cpu + index)?;
        workspace.truncate(workspace.len() - SPARE_SHADOW_BYTES as usize);
        Ok(workspace.split_off(workspace.len() - self.shadow_bytes as usize))
    }
}

/// The BPF output event for the rings of events like `sampled`. To whoever reads the ring and
/// counts what it loses, it looks like one more of them.
pub(crate) fn output_attr(sampled: &perf_event_attr) -> perf_event_attr {
    let mut attr = perf_event_attr {
        type_: abi::PERF_TYPE_SOFTWARE,
        size: sampled.size,
        config: abi::PERF_COUNT_SW_BPF_OUTPUT.into(),
        sample_type: sampled.sample_type & IDENTITY | abi::PERF_SAMPLE_RAW as u64,
        read_format: sampled.read_format,
        clockid: sampled.clockid,
        ..Default::default()
    };
    attr.__bindgen_anon_1.sample_period = 1;
    attr.set_use_clockid(sampled.use_clockid());
    attr.set_sample_id_all(sampled.sample_id_all());
    attr
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn the_kernel_accepts_the_programs_at_any_size() {
        for stack_bytes in [0, 100_000, u32::MAX] {
            Capture::new(stack_bytes, true).unwrap();
        }
    }
}
