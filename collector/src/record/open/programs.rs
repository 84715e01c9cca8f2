//! Loads what BPF does for a recording: copying stacks, picking the target's samples on whole CPUs,
//! and reporting wake-ups.

use std::io;
use std::os::fd::AsFd;

use perfpipe_formats::EventKind;

use crate::bpf::members::Members;
use crate::bpf::missed::Missed;
use crate::bpf::records::ThreadRegisters;
use crate::bpf::wakeups::Wakeups;
use crate::bpf::{Builder, Programs, Unavailable};
use crate::capture::{Capture, Shadows};
use crate::runtimes::{KernelRecipes, TraceEvent};
use crate::sys::perf::EventFd;
use crate::target::cpus;

/// What a recording would like BPF to do.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    /// Copy this much of each stack.
    pub(super) stack_bytes: Option<u32>,
    /// The kinds of the events whose stacks those are.
    pub(super) served: &'a [EventKind],
    /// Follow recipes at these events too, although the kernel copies their stacks.
    pub(super) traced: &'a [TraceEvent],
    /// Keep the set of the target's threads.
    pub(super) members: bool,
    /// Make room to report the threads of a query that are missed.
    pub(super) missed: bool,
    pub(super) wakeups: bool,
    /// How many cgroups the target is.
    pub(super) cgroups: usize,
}

/// The programs that the kernel has accepted. They work until this is dropped.
pub(super) struct LoadedPrograms {
    pub(super) programs: Programs,
    pub(super) capture: Option<Capture>,
    pub(super) recipes: Option<KernelRecipes>,
    pub(super) members: Option<Members>,
    pub(super) missed: Option<Missed>,
    wakeups: Option<Wakeups>,
}

impl LoadedPrograms {
    pub(super) fn new(wanted: Wanted<'_>) -> Result<Self, Unavailable> {
        let mut builder = Builder::new()?;
        builder.set_kernel_offsets()?;
        let cpus = cpus::present()?.last().map_or(1, |last| last + 1);
        let is_traced = |kind: &EventKind| {
            matches!(kind, EventKind::Uprobe | EventKind::Uretprobe | EventKind::Tracepoint)
        };
        let has_probes = wanted.served.iter().any(is_traced);
        let has_wakers = wanted.served.contains(&EventKind::OffCpu);
        let configure =
            |bytes| Shadows::configure(&mut builder, cpus, bytes, (has_probes, has_wakers));
        let shadows = wanted.stack_bytes.map(configure);
        if shadows.is_some() {
            let is_shared = has_probes || has_wakers || !wanted.traced.is_empty();
            KernelRecipes::configure(&mut builder, cpus, is_shared);
        }
        if wanted.members {
            Members::configure(&mut builder);
        }
        if wanted.missed {
            Missed::configure(&mut builder);
        }
        builder.set("target_cgroups", wanted.cgroups as u32);
        let samples_short_waits = wanted.wakeups
            && Wakeups::configure(&mut builder, cpus, has_wakers && shadows.is_some());
        let programs = builder.finish()?;
        programs.load("find_namespace")?.run(0)?;
        let capture =
            |shadows| Capture::new(&programs, shadows, wanted.served, samples_short_waits);
        Ok(Self {
            capture: shadows.map(capture).transpose()?,
            recipes: shadows.map(|_| KernelRecipes::new(&programs, wanted.traced)).transpose()?,
            members: wanted.members.then(|| Members::new(&programs)).transpose()?,
            missed: None,
            wakeups: wanted
                .wakeups
                .then(|| Wakeups::new(&programs, samples_short_waits))
                .transpose()?,
            programs,
        })
    }

    pub(super) fn reports_wakeups(&self) -> bool {
        self.wakeups.is_some()
    }

    pub(super) fn samples_short_waits(&self) -> bool {
        self.capture.as_ref().is_some_and(Capture::samples_short_waits)
    }

    /// The user registers that the target's threads had when they last entered the kernel.
    pub(super) fn thread_registers(&self) -> Result<Vec<ThreadRegisters>, Unavailable> {
        let bytes = self.programs.load("list_registers")?.iterate()?;
        Ok(ThreadRegisters::parse_all(&bytes).collect())
    }

    /// Sends the stacks of the wakers on `cpu` through `output`.
    pub(super) fn connect_wakers(&self, cpu: u32, output: &EventFd) -> io::Result<()> {
        self.programs.map("waker_outputs").set_event(cpu, output.as_fd())
    }

    /// Sends the wake-ups that happen on `cpu` through `output`.
    pub(super) fn connect_wakeups(&self, cpu: u32, output: &EventFd) -> io::Result<()> {
        self.programs.map("wakeup_outputs").set_event(cpu, output.as_fd())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn the_kernel_accepts_the_programs_at_any_size() {
        for (bytes, members) in [(0, true), (100_000, false), (u32::MAX, true)] {
            let wanted = Wanted {
                stack_bytes: Some(bytes),
                served: &[
                    EventKind::Counter,
                    EventKind::Uprobe,
                    EventKind::Tracepoint,
                    EventKind::OffCpu,
                ],
                traced: &[false, true].map(|is_probe| TraceEvent { id: 0, is_probe }),
                members,
                missed: false,
                wakeups: true,
                cgroups: 0,
            };
            let loaded = LoadedPrograms::new(wanted).unwrap();
            if let Some(members) = &loaded.members {
                members.add(std::process::id()).unwrap();
                let threads = loaded.thread_registers().unwrap();
                assert!(threads.iter().any(|thread| thread.tid == std::process::id()));
            }
        }
    }
}
