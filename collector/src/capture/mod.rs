//! Copies whole stacks in the kernel, with a BPF program.
//!
//! The program runs just before the kernel writes a sample, which has registers and call chains but
//! no stack. It writes the stack in fragments through a `bpf_output` event, one that shares the
//! sample's ring, so the two pair up by their order. A [`Reassembler`] joins them.

mod asm;
mod fragment;
mod kernel;
mod loader;
mod program;
mod reassembly;

use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use loader::{Loader, Obstacle};
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perfpipe_formats::EventKind;
use perfpipe_formats::kernel::Head;
pub(crate) use reassembly::Reassembler;
use rustc_hash::FxHashMap;

use crate::events::ResolvedEvent;
use crate::sys::bpf::{self, ProgramKind};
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

/// Why stacks cannot be copied with BPF here. It reads as the notice of the fallback.
#[derive(Debug, thiserror::Error)]
#[error("stacks end at the kernel's 64 KiB copy: {0}")]
pub(crate) struct Unavailable(#[from] Obstacle);

/// The loaded programs. Stacks are copied until it is dropped.
pub(crate) struct Capture {
    loader: Loader,
    for_counters: OwnedFd,
    for_probes: Option<OwnedFd>,
    /// By a probe's id, the event that keeps the program on it.
    probes: FxHashMap<u64, EventFd>,
}

impl Capture {
    /// Loads a program that copies at most `stack_bytes` of each stack.
    pub(crate) fn new(stack_bytes: u32) -> Result<Self, Unavailable> {
        let mut loader = Loader::new(stack_bytes)?;
        let for_counters = loader.load(ProgramKind::PerfEvent)?;
        Ok(Self { loader, for_counters, for_probes: None, probes: FxHashMap::default() })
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
        if attr.type_ != abi::PERF_TYPE_TRACEPOINT {
            return bpf::attach(event.as_fd(), self.for_counters.as_fd());
        }
        // A probe runs its program once for all its events. That of an inherited event would be
        // taken away when the first child exits, so an idle twin holds it.
        if let Entry::Vacant(entry) = self.probes.entry(attr.config) {
            let program = match &mut self.for_probes {
                Some(program) => program,
                none => {
                    none.insert(self.loader.load(ProgramKind::Probe).map_err(io::Error::other)?)
                }
            };
            let mut idle =
                perf_event_attr { type_: attr.type_, config: attr.config, ..Default::default() };
            idle.set_disabled(1);
            let twin = EventFd::open(&idle, subject, Some(cpu), None)?;
            bpf::attach(twin.as_fd(), program.as_fd())?;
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
        let shadows = self.loader.shadows(cpu)?;
        self.loader.outlets.set(cpu, bpf_output)?;
        let identity_bytes = 8 * (attr.sample_type & IDENTITY).count_ones() as usize;
        let piece_offset = Head::BYTES + identity_bytes + size_of::<u32>();
        Ok(Reassembler::new(id, piece_offset, shadows))
    }
}

/// The BPF output event for the rings of events like `sampled`. To whoever reads the ring and
/// counts what it loses, it looks like one more of them.
pub(crate) fn outlet_attr(sampled: &perf_event_attr) -> perf_event_attr {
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
