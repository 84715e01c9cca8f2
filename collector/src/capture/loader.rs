//! Makes the maps, and has the kernel load the program.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};

use perfpipe_formats::limits;

use super::kernel::Kernel;
use super::program;
use crate::btf;
use crate::sys::bpf::{self, Array, EventArray, Program, ProgramKind};
use crate::target::cpus;

/// With many CPUs each shadow shrinks, down to the smallest size, to keep all within the total.
const ALL_SHADOWS_BYTES: u32 = 32 << 20;
const SMALLEST_SHADOW_BYTES: u32 = 256 << 10;

/// The kernel never runs a counter's program twice at once on one CPU.
const COUNTER_LANES: Range<u32> = 0..1;
/// A uprobe's program can be interrupted, and preempted by another thread that hits a probe.
const PROBE_LANES: Range<u32> = 1..5;

/// Why stacks cannot be copied with BPF here.
#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("deeper ones need BPF, which takes sudo, or CAP_BPF and CAP_PERFMON")]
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

/// What the programs of one recording have in common.
pub(super) struct Loader {
    pub(super) outlets: EventArray,
    /// For each program that has been loaded, its lanes and their workspaces.
    workspaces: Vec<(Range<u32>, Array)>,
    types: OwnedFd,
    kernel: Kernel,
    /// One more than the highest number of a CPU.
    cpus: u32,
    stack_bytes: u32,
}

impl Loader {
    pub(super) fn new(stack_bytes: u32) -> Result<Self, Obstacle> {
        // This comes first because it is the quickest to be refused.
        let types = bpf::load_types(&btf::one_function("stack"))?;
        let kernel = Kernel::running()?;
        let cpus = cpus::present()?.last().map_or(1, |last| last + 1);
        let stack_bytes = stack_bytes.min(limits::STACK_BYTES as u32);
        Ok(Self {
            outlets: EventArray::new(cpus)?,
            workspaces: Vec::new(),
            types,
            kernel,
            cpus,
            stack_bytes,
        })
    }

    pub(super) fn load(&mut self, kind: ProgramKind) -> Result<OwnedFd, Obstacle> {
        let lanes = match kind {
            ProgramKind::PerfEvent => COUNTER_LANES,
            ProgramKind::Probe => PROBE_LANES,
        };
        let count = self.cpus * lanes.len() as u32;
        let share = 1 << (ALL_SHADOWS_BYTES / count).ilog2();
        let shadow_bytes =
            self.stack_bytes.next_power_of_two().min(share).max(SMALLEST_SHADOW_BYTES);
        let workspaces = Array::new(program::workspace_bytes(shadow_bytes), count)?;
        let code = program::write(&program::Settings {
            kernel: &self.kernel,
            lanes: lanes.clone(),
            workspaces: workspaces.fd(),
            outlets: self.outlets.fd(),
            stack_bytes: self.stack_bytes as i32,
            shadow_bytes: shadow_bytes as i32,
        });
        self.workspaces.push((lanes, workspaces));
        let functions: Vec<_> = code.functions.iter().map(|&at| [at, btf::ONE_FUNCTION]).collect();
        let (instructions, types) = (&code.instructions, self.types.as_fd());
        let program = Program { kind, instructions, types, functions: &functions };
        program.load(&mut []).map_err(|error| explain(&program, error))
    }

    /// What the shadows of `cpu` hold, by lane. They stand still while it has no working BPF output
    /// event.
    pub(super) fn shadows(&self, cpu: u32) -> io::Result<Vec<(u32, Vec<u8>)>> {
        let mut shadows = Vec::new();
        for (lanes, workspaces) in &self.workspaces {
            for (lane, index) in lanes.clone().zip(cpu * lanes.len() as u32..) {
                shadows.push((lane, program::shadow_in(workspaces.get(index)?)));
            }
        }
        Ok(shadows)
    }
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
    fn the_kernel_accepts_the_programs_at_any_size() {
        for stack_bytes in [0, 100_000, u32::MAX] {
            let mut loader = Loader::new(stack_bytes).unwrap();
            loader.load(ProgramKind::PerfEvent).unwrap();
            loader.load(ProgramKind::Probe).unwrap();
        }
    }
}
