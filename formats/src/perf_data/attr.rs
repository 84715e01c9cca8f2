//! What the `perf_event_attr` of one of perf's events says about it.

use crate::kernel::Layout;
use crate::{Arch, CallGraph, Event, EventKind};

/// The length of the first version, and more than that of the latest.
pub(super) const LEAST_BYTES: usize = 64;
const MOST_BYTES: usize = 256;

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const TRACEPOINT: u32 = 2;
const BREAKPOINT: u32 = 5;

const HARDWARE_NAMES: [&str; 6] =
    ["cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses"];
const SOFTWARE_NAMES: [&str; 7] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
];
const DUMMY: u64 = 9;
const BPF_OUTPUT: u64 = 10;

const SAMPLE_TIME: u64 = 1 << 2;
const SAMPLE_CALLCHAIN: u64 = 1 << 5;
const SAMPLE_STACK_USER: u64 = 1 << 13;
const BRANCH_CALL_STACK: u64 = 1 << 11;

/// The bytes of any version, with the fields that it lacks as 0.
pub(super) struct Attr([u8; MOST_BYTES]);

impl Attr {
    pub(super) fn new(bytes: &[u8]) -> Self {
        Self(std::array::from_fn(|offset| bytes.get(offset).copied().unwrap_or(0)))
    }

    fn word(&self, offset: usize) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|index| self.0[offset + index]))
    }

    fn flag(&self, bit: u32) -> bool {
        self.word(40) >> bit & 1 == 1
    }

    fn samples(&self, field: u64) -> bool {
        self.word(24) & field != 0
    }

    /// The type, and the config without the PMU that a hybrid processor adds to generic events.
    fn source(&self) -> (u32, u64) {
        match (self.word(0) as u32, self.word(8)) {
            (HARDWARE, config) => (HARDWARE, config & 0xffff_ffff),
            other => other,
        }
    }

    pub(super) fn layout(&self, arch: Option<Arch>) -> Layout {
        Layout::new(&self.0, arch)
    }

    pub(super) fn has_times(&self) -> bool {
        self.samples(SAMPLE_TIME)
    }

    pub(super) fn tracepoint_id(&self) -> Option<u64> {
        let (kind, config) = self.source();
        (kind == TRACEPOINT).then_some(config)
    }

    /// perf adds such an event to get the records about processes from every CPU.
    pub(super) fn is_dummy(&self) -> bool {
        self.source() == (SOFTWARE, DUMMY)
    }

    pub(super) fn is_bpf_output(&self) -> bool {
        self.source() == (SOFTWARE, BPF_OUTPUT)
    }

    /// The architecture whose registers perf asks for in this way.
    pub(super) fn arch(&self) -> Option<&'static str> {
        match self.word(80) & 0x1_ffff_ffff {
            0xff_0fff => Some("x86_64"),
            0x1_ffff_ffff => Some("aarch64"),
            _ => None,
        }
    }

    pub(super) fn clock(&self) -> &'static str {
        match self.flag(25).then(|| self.word(92) as u32) {
            None => "perf",
            Some(0) => "realtime",
            Some(1) => "monotonic",
            Some(4) => "monotonic_raw",
            Some(7) => "boottime",
            Some(11) => "tai",
            Some(_) => "unknown",
        }
    }

    /// The event, under a name that stands in where perf's own is lost.
    pub(super) fn event(&self) -> Event {
        let (rate, is_frequency) = (self.word(16), self.flag(10));
        let (kind, unit) = match self.source() {
            (SOFTWARE, 0 | 1) => (EventKind::Counter, Event::NANOSECONDS),
            (HARDWARE, 0) => (EventKind::Counter, Event::CYCLES),
            (TRACEPOINT, _) => (EventKind::Tracepoint, Event::EVENTS),
            (BREAKPOINT, _) => (EventKind::Breakpoint, Event::EVENTS),
            _ => (EventKind::Counter, Event::EVENTS),
        };
        let of_breakpoint =
            |offset| u32::from(kind == EventKind::Breakpoint) * self.word(offset) as u32;
        Event {
            name: self.name(),
            kind: kind.into(),
            unit: unit.to_owned(),
            frequency: if is_frequency { rate } else { 0 },
            period: if is_frequency { 0 } else { rate },
            call_graph: self.call_graph().into(),
            stack_bytes: self.word(88) as u32,
            chain_limit: (self.word(108) as u16).into(),
            excludes_user: self.flag(4),
            excludes_kernel: self.flag(5),
            precision: (self.word(40) >> 15 & 3) as u32,
            internal: self.is_dummy(),
            breakpoint_access: of_breakpoint(52),
            breakpoint_bytes: of_breakpoint(64),
            ..Event::default()
        }
    }

    fn name(&self) -> String {
        let (kind, config) = self.source();
        let known = match kind {
            HARDWARE => HARDWARE_NAMES.get(config as usize),
            SOFTWARE => SOFTWARE_NAMES.get(config as usize),
            TRACEPOINT => return format!("tracepoint:{config}"),
            BREAKPOINT => return format!("mem:{:#x}", self.word(56)),
            _ => None,
        };
        known.map_or_else(|| format!("type={kind}/config={config:#x}/"), |name| (*name).to_owned())
    }

    fn call_graph(&self) -> CallGraph {
        if self.samples(SAMPLE_STACK_USER) {
            CallGraph::KernelCopy
        } else if self.word(72) & BRANCH_CALL_STACK != 0 {
            CallGraph::Lbr
        } else if self.samples(SAMPLE_CALLCHAIN) {
            CallGraph::FramePointers
        } else {
            CallGraph::None
        }
    }
}
