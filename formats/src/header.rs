//! The first record of every stream: where, when and how it was recorded.

use crate::{ASSUMED_GIGAHERTZ, Field};

/// Whether `name` is what Linux calls the PMU of a processor's cores, or of one kind of them.
pub(crate) fn is_core_pmu(name: &str) -> bool {
    let families = ["cpu_", "armv7_", "armv8_", "armv9_", "apple_"];
    name == "cpu" || families.iter().any(|family| name.starts_with(family))
}

/// Describes one recording. `psym` copies it from the raw stream to the named one.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Header {
    /// The machine's host name.
    #[prost(string, tag = "1")]
    pub host: String,
    /// The kernel's release, as `uname -r` prints it.
    #[prost(string, tag = "2")]
    pub kernel: String,
    /// The kernel's architecture, as `uname -m` prints it. See [`Header::architecture`].
    #[prost(string, tag = "3")]
    pub arch: String,
    /// The recorder's command line.
    #[prost(string, repeated, tag = "4")]
    pub command_line: Vec<String>,
    /// The events. Other records name one by its index here.
    #[prost(message, repeated, tag = "5")]
    pub events: Vec<Event>,
    /// The clock of every time in the stream: `monotonic`, `boottime`, `perf` and so on.
    #[prost(string, tag = "6")]
    pub clock: String,
    /// That clock's reading when recording began.
    #[prost(uint64, tag = "7")]
    pub start_ns: u64,
    /// The same moment in nanoseconds since 1970, UTC; 0 if unknown.
    #[prost(uint64, tag = "8")]
    pub wall_start_ns: u64,
    /// The recorder's name and version.
    #[prost(string, tag = "9")]
    pub producer: String,
    /// The user's `--label` pairs.
    #[prost(message, repeated, tag = "10")]
    pub labels: Vec<Label>,
    /// How many CPUs were online.
    #[prost(uint32, tag = "11")]
    pub cpus: u32,
    /// The processor's model name.
    #[prost(string, tag = "12")]
    pub cpu_model: String,
    /// The kernel's random id for this boot.
    #[prost(string, tag = "13")]
    pub boot_id: String,
    /// The bits of a user code address that hold a pointer authentication code.
    #[prost(uint64, tag = "14")]
    pub pointer_auth_mask: u64,
    /// What the recorder and `psym` were run with. See [`Header::setup`].
    #[prost(message, optional, tag = "15")]
    pub setup: Option<Setup>,
    /// If this stream continues an earlier one: the `start_ns` of the recording's first.
    #[prost(uint64, optional, tag = "16")]
    pub origin_ns: Option<u64>,
    /// In a part of `psym --rotate`: no sample comes this long or longer after `start_ns`.
    #[prost(uint64, tag = "17")]
    pub part_ns: u64,
}

/// What a recording was made and named with, so that advice does not propose it again.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Setup {
    /// The recorder was allowed to sample the kernel.
    #[prost(bool, tag = "1")]
    pub privileged: bool,
    /// It wrote to a file, and not to a pipe.
    #[prost(bool, tag = "2")]
    pub to_file: bool,
    /// It had `--self-contained`.
    #[prost(bool, tag = "3")]
    pub self_contained: bool,
    /// `psym` had `--debug-dir` or `--sysroot`.
    #[prost(bool, tag = "4")]
    pub debug_dirs: bool,
    /// `psym` had `DEBUGINFOD_URLS`.
    #[prost(bool, tag = "5")]
    pub debuginfod: bool,
    /// `psym` had `--vmlinux`.
    #[prost(bool, tag = "6")]
    pub vmlinux: bool,
    /// The target had running children, and the recorder lacked `--children`.
    #[prost(bool, tag = "7")]
    pub unwatched_children: bool,
}

impl Setup {
    /// Adds what `other` used.
    pub fn merge(&mut self, other: Self) {
        self.privileged |= other.privileged;
        self.to_file |= other.to_file;
        self.self_contained |= other.self_contained;
        self.debug_dirs |= other.debug_dirs;
        self.debuginfod |= other.debuginfod;
        self.vmlinux |= other.vmlinux;
        self.unwatched_children |= other.unwatched_children;
    }
}

impl Header {
    /// The nanoseconds since 1970 at `time_ns`, if the stream has the time of day.
    pub fn wall_ns(&self, time_ns: u64) -> Option<u64> {
        let since_start_ns = time_ns.saturating_sub(self.start_ns);
        (self.wall_start_ns != 0).then(|| self.wall_start_ns.saturating_add(since_start_ns))
    }

    /// The setup. A recording of the kernel was privileged, whether or not its header says so.
    pub fn setup(&self) -> Setup {
        let mut setup = self.setup.unwrap_or_default();
        setup.privileged |= self.events.iter().any(|event| !event.excludes_kernel);
        setup
    }

    /// How long after the start of the whole recording `time_ns` is, as `--time` takes it.
    pub fn offset_ns(&self, time_ns: u64) -> u64 {
        time_ns.saturating_sub(self.origin_ns.unwrap_or(self.start_ns))
    }

    /// The architecture, if it is one whose registers perfpipe knows.
    pub fn architecture(&self) -> Option<Arch> {
        match self.arch.as_str() {
            "x86_64" => Some(Arch::X86_64),
            "i386" | "i486" | "i586" | "i686" => Some(Arch::X86),
            "aarch64" | "arm64" => Some(Arch::Aarch64),
            _ => None,
        }
    }

    /// The value of the label `key`.
    pub fn label(&self, key: &str) -> Option<&str> {
        let label = self.labels.iter().find(|label| label.key == key)?;
        Some(&label.value)
    }
}

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// 64-bit x86.
    X86_64,
    /// 32-bit x86.
    X86,
    /// 64-bit Arm.
    Aarch64,
}

/// A `KEY=VALUE` pair that the user attached to a recording.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Label {
    /// The text before `=`.
    #[prost(string, tag = "1")]
    pub key: String,
    /// The text after it.
    #[prost(string, tag = "2")]
    pub value: String,
}

/// One thing that was sampled or traced.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Event {
    /// The name that the user gave, such as `cycles:u` or `syscalls:sys_enter_read`.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Where its samples come from.
    #[prost(enumeration = "EventKind", tag = "2")]
    pub kind: i32,
    /// What a sample's period counts: `nanoseconds`, `cycles`, or `events` for anything else.
    #[prost(string, tag = "3")]
    pub unit: String,
    /// The samples asked for each second, or 0 with a fixed period.
    #[prost(uint64, tag = "4")]
    pub frequency: u64,
    /// The fixed period, or 0 with a frequency. At 1 every hit is recorded.
    #[prost(uint64, tag = "5")]
    pub period: u64,
    /// How stacks were taken.
    #[prost(enumeration = "CallGraph", tag = "6")]
    pub call_graph: i32,
    /// The most bytes of stack that a sample copies.
    #[prost(uint32, tag = "7")]
    pub stack_bytes: u32,
    /// The most entries that the kernel puts in a call chain; 0 if unknown.
    #[prost(uint32, tag = "8")]
    pub chain_limit: u32,
    /// Kernel mode was not sampled.
    #[prost(bool, tag = "9")]
    pub excludes_kernel: bool,
    /// User mode was not sampled.
    #[prost(bool, tag = "10")]
    pub excludes_user: bool,
    /// The kernel's `precise_ip`: at 0 a sample may land some instructions late.
    #[prost(uint32, tag = "11")]
    pub precision: u32,
    /// Events that were scheduled together share a number above 0.
    #[prost(uint32, tag = "12")]
    pub group: u32,
    /// The layout of each sample's field bytes.
    #[prost(message, repeated, tag = "13")]
    pub fields: Vec<Field>,
    /// The place that a probe watches, equal for an entry probe and its return probe.
    #[prost(string, tag = "14")]
    pub probe: String,
    /// The recorder added the event for `psym`'s sake, and `psym` passes none of its samples on.
    #[prost(bool, tag = "15")]
    pub internal: bool,
    /// `psym` is to work out each sample's data address from its registers and instruction.
    #[prost(bool, tag = "16")]
    pub estimates_data_address: bool,
    /// A breakpoint's accesses: 1 reads, 2 writes, 4 executes, or their sum.
    #[prost(uint32, tag = "17")]
    pub breakpoint_access: u32,
    /// How many bytes a breakpoint watches.
    #[prost(uint32, tag = "18")]
    pub breakpoint_bytes: u32,
    /// The time of this event's lost samples is in gaps, so their count adds no weight of its own.
    #[prost(bool, tag = "19")]
    pub reports_gaps: bool,
    /// The recorder of waits was not allowed to see wake-ups, so it cannot tell how much of a wait
    /// was spent asleep.
    #[prost(bool, tag = "20")]
    pub lacks_wakeups: bool,
}

impl Event {
    /// The [`Event::unit`] of clocks and of off-CPU time.
    pub const NANOSECONDS: &str = "nanoseconds";
    /// The [`Event::unit`] of processor cycles.
    pub const CYCLES: &str = "cycles";
    /// The [`Event::unit`] of everything else.
    pub const EVENTS: &str = "events";

    /// Whether every hit was recorded, so that counts of samples are exact and not estimates.
    pub fn records_every_hit(&self) -> bool {
        self.frequency == 0 && self.period == 1
    }

    /// Whether its periods are time, or cycles that a [`crate::CycleClock`] can turn into time. The
    /// cycles of a converted profile have no rate and no timestamps.
    pub fn measures_time(&self) -> bool {
        self.unit == Self::NANOSECONDS
            || self.unit == Self::CYCLES && self.frequency.max(self.period) > 0
    }

    /// Whether its samples stand for time on a CPU.
    pub fn is_cpu_clock(&self) -> bool {
        self.measures_time() && self.kind() != EventKind::OffCpu && !self.internal
    }

    /// The name without the kind of core. perf records one event for each kind of core of a hybrid
    /// CPU, and they count the same thing.
    pub fn counter(&self) -> &str {
        let on_cores = self.name.split_once('/').filter(|(pmu, _)| is_core_pmu(pmu));
        on_cores.map_or(&self.name, |(_, counter)| counter)
    }

    /// The time between samples that was asked for, if the event is a CPU clock. Single samples
    /// differ from it widely, so it serves only where there are none.
    pub fn nominal_time_ns(&self) -> Option<u64> {
        let period_ns = match self.unit.as_str() {
            Self::CYCLES => (self.period as f64 / ASSUMED_GIGAHERTZ) as u64,
            _ => self.period,
        };
        self.is_cpu_clock()
            .then(|| 1_000_000_000u64.checked_div(self.frequency).unwrap_or(period_ns))
    }

    /// The field called `name`.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

/// Where an event's samples come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
#[non_exhaustive]
pub enum EventKind {
    /// A hardware or software counter, clocks included.
    Counter = 0,
    /// A kernel tracepoint.
    Tracepoint = 1,
    /// A hardware breakpoint.
    Breakpoint = 2,
    /// A probe in a program, at a function's entry or at a line.
    Uprobe = 3,
    /// A probe on the return from a program's function.
    Uretprobe = 4,
    /// A probe in the kernel.
    Kprobe = 5,
    /// A probe on the return from a kernel function.
    Kretprobe = 6,
    /// Time off the CPU. A raw sample is the stack of a thread about to be switched out; a named
    /// one is a whole wait, with its duration as the period.
    OffCpu = 7,
}

/// How an event's stacks were taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
#[non_exhaustive]
pub enum CallGraph {
    /// Not at all.
    None = 0,
    /// By the kernel, along frame pointers.
    FramePointers = 1,
    /// As registers and the copy that `perf_event_open` makes.
    KernelCopy = 2,
    /// As registers and a copy made by a BPF program.
    BpfCopy = 3,
    /// From the processor's last branch record, which a sample's branches hold.
    Lbr = 4,
}
