//! Copies whole stacks in the kernel, with a BPF program.
//!
//! The program runs just before the kernel writes a sample, which has registers and call chains but
//! no stack. It writes the stack in pieces through an *outlet*, an event that shares the sample's
//! ring, so the two pair up by their order. An [`Assembler`] joins them.

mod asm;
mod assembler;
pub(crate) mod btf;
mod kernel;
mod piece;
mod program;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{fs, io};

pub(crate) use assembler::Assembler;
use kernel::Kernel;
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use perfpipe_formats::kernel::Head;
use perfpipe_formats::{EventKind, limits};

use crate::events::ResolvedEvent;
use crate::sys::bpf::{self, EventArray, Program, ProgramKind};

/// The most that a sample copies unless the user says otherwise.
pub(crate) const DEFAULT_STACK_BYTES: u32 = 1 << 20;

/// With many CPUs each shadow shrinks, down to the smallest size, to keep all within the total.
const ALL_SHADOWS_BYTES: u32 = 32 << 20;
const SMALLEST_SHADOW_BYTES: u32 = 256 << 10;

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

#[derive(Debug, thiserror::Error)]
enum Obstacle {
    #[error("deeper ones need BPF, which takes root, or CAP_BPF and CAP_PERFMON")]
    NotPermitted,
    #[error("deeper ones are copied only on x86-64 and aarch64")]
    Architecture,
    #[error("deeper ones need a kernel built with CONFIG_DEBUG_INFO_BTF ({0})")]
    NoTypes(io::Error),
    #[error("this kernel's {0} has no {1}, which deeper ones need")]
    Member(&'static str, &'static str),
    #[error("deeper ones need BPF as in Linux 5.17 or later, and the kernel said: {0}")]
    Refused(String),
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EPERM) => Self::NotPermitted,
            _ => Self::Refused(error.to_string()),
        }
    }
}

/// The loaded program. Stacks are copied until it is dropped.
pub(crate) struct Capture {
    program: OwnedFd,
    outlets: EventArray,
    shadow_bytes: u32,
}

impl Capture {
    /// Loads a program that copies at most `stack_bytes` of each stack.
    pub(crate) fn new(stack_bytes: u32) -> Result<Self, Unavailable> {
        Ok(Self::load(stack_bytes.min(limits::STACK_BYTES as u32))?)
    }

    /// Whether the program can run on `event`. On a tracepoint or a probe it would run at every
    /// hit in every process, before any filter.
    pub(crate) fn serves(event: &ResolvedEvent) -> bool {
        use EventKind::{Breakpoint, Counter, OffCpu};
        matches!(event.description.kind(), Counter | Breakpoint | OffCpu)
    }

    /// Makes the program run for the samples of `event`, and of the events that inherit from it.
    pub(crate) fn attach(&self, event: BorrowedFd<'_>) -> io::Result<()> {
        bpf::attach(event, self.program.as_fd())
    }

    /// Sends the stacks of `cpu` through `outlet`, which was opened with `attr` and has the id `id`.
    pub(crate) fn connect(
        &self,
        cpu: u32,
        outlet: BorrowedFd<'_>,
        id: u64,
        attr: &perf_event_attr,
    ) -> io::Result<Assembler> {
        self.outlets.set(cpu, outlet)?;
        let identity_bytes = 8 * (attr.sample_type & IDENTITY).count_ones() as usize;
        let piece_offset = Head::BYTES + identity_bytes + size_of::<u32>();
        Ok(Assembler::new(id, piece_offset, self.shadow_bytes as usize))
    }

    fn load(stack_bytes: u32) -> Result<Self, Obstacle> {
        // This comes first because it is the quickest to be refused.
        let types = bpf::load_types(&btf::one_function("stack"))?;
        let kernel = Kernel::running()?;
        let cpus = cpu_slots()?;
        let share = 1 << (ALL_SHADOWS_BYTES / cpus).ilog2();
        let shadow_bytes = stack_bytes.next_power_of_two().min(share).max(SMALLEST_SHADOW_BYTES);
        let workspaces = bpf::create_array(program::workspace_bytes(shadow_bytes), cpus)?;
        let outlets = EventArray::new(cpus)?;
        let code = program::write(&program::Settings {
            kernel: &kernel,
            workspaces: workspaces.as_fd(),
            outlets: outlets.fd(),
            stack_bytes: stack_bytes as i32,
            shadow_bytes: shadow_bytes as i32,
        });
        let functions: Vec<_> = code.functions.iter().map(|&at| [at, btf::ONE_FUNCTION]).collect();
        let program = Program {
            kind: ProgramKind::PerfEvent,
            instructions: &code.instructions,
            types: types.as_fd(),
            functions: &functions,
        };
        let program = program.load(&mut []).map_err(|error| explain(&program, error))?;
        Ok(Self { program, outlets, shadow_bytes })
    }
}

/// The outlet for the rings of events like `sampled`. To whoever reads the ring and counts what it
/// loses, it looks like one more of them.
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

/// One more than the highest number of a CPU that is present.
fn cpu_slots() -> io::Result<u32> {
    let list = fs::read_to_string("/sys/devices/system/cpu/present")?;
    let last = list.trim().rsplit([',', '-']).next().and_then(|last| last.parse::<u16>().ok());
    last.map(|last| u32::from(last) + 1).ok_or_else(|| io::Error::other("no list of CPUs"))
}

/// Loads a refused program again, for the verifier's last words.
fn explain(program: &Program<'_>, error: io::Error) -> Obstacle {
    let mut log = vec![0; 8 << 20];
    drop(program.load(&mut log));
    let log = String::from_utf8_lossy(&log[..memchr::memchr(0, &log).unwrap_or(0)]);
    match log.lines().rev().find(|line| !line.starts_with("processed ")) {
        Some(line) => Obstacle::Refused(line.to_owned()),
        None => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_accepts_the_program_at_any_size() {
        for stack_bytes in [0, 8, 100_000, DEFAULT_STACK_BYTES, u32::MAX] {
            Capture::new(stack_bytes).unwrap();
        }
    }
}
