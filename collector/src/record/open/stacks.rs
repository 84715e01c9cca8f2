//! Decides what BPF does and what the kernel does without it, and how much of each stack is copied.

use perfpipe_formats::{CallGraph, EventKind};

use super::opener::Opener;
use super::plan::KERNEL_COPY_BYTES;
use super::programs::{LoadedPrograms, Wanted};
use super::rings::memlock_cure;
use super::scripts::trace_event;
use crate::StackMethod;
use crate::bpf::Unavailable;
use crate::capture::{self, Capture};
use crate::events::{ResolvedEvent, Role, Scope};
use crate::record::Settings;
use crate::target::Target;

/// A ring that holds fewer samples than this loses some at the slightest delay.
const LEAST_SAMPLES_IN_RING: usize = 8;
const LEAST_STACK_BYTES: usize = 1024;

const ONLY_THE_KERNELS_COPY: &str = "stacks end at the kernel's 64 KiB copy";

/// Whether BPF is to copy the event's stacks if it can.
fn prefers_bpf_copy(event: &ResolvedEvent, settings: &Settings) -> bool {
    matches!(event.stacks.or(settings.stacks), None | Some(StackMethod::Auto))
        && event.description.call_graph() == CallGraph::KernelCopy
        && event.stack_bytes.is_none()
        && Capture::serves(event)
}

/// Whether the event is to sample whole CPUs if BPF can pick the target's samples. A group must
/// stay together, and what it reads would include other tasks.
fn prefers_whole_cpus(event: &ResolvedEvent) -> bool {
    event.description.is_cpu_clock()
        && (event.scope, event.role, event.description.group) == (Scope::Target, Role::Sampled, 0)
}

impl Opener {
    /// Has BPF do all that it can, where it is permitted. No ring exceeds `ring_bytes`.
    pub(super) fn prefer_bpf(&mut self, settings: &Settings, target: &Target, ring_bytes: usize) {
        let is_served = |event: &ResolvedEvent| prefers_bpf_copy(event, settings);
        let is_too_large = |bytes: Option<u32>| bytes > Some(KERNEL_COPY_BYTES + 8);
        if self.events.iter().any(|event| is_too_large(event.stack_bytes)) {
            let notice = "the term stack-size sizes the kernel's copy, of at most 64 KiB";
            self.notices.push(format!("{notice}; --stack-size goes further"));
        }
        let served = || self.events.iter().filter(|event| is_served(event));
        if served().next().is_none() && is_too_large(settings.stack_bytes) {
            self.notices.push("the kernel copies at most 64 KiB of these stacks".to_owned());
        }
        let fitting = (ring_bytes / 2).min(capture::DEFAULT_STACK_BYTES as usize) as u32;
        let stack_bytes = settings.stack_bytes.unwrap_or(fitting).next_multiple_of(8);
        let kinds: Vec<_> = served().map(|event| event.description.kind()).collect();
        let traced: Vec<_> = self.events.iter().filter_map(trace_event).collect();
        self.bpf = self.load(Wanted {
            stack_bytes: served().next().map(|_| stack_bytes).or(traced.first().map(|_| 0)),
            traced: &traced,
            served: &kinds,
            members: !target.is_cpu_wide()
                && (settings.off_cpu
                    || kinds.contains(&EventKind::Tracepoint)
                    || self.events.iter().any(prefers_whole_cpus)),
            missed: !target.query.is_empty(),
            wakeups: settings.off_cpu,
            cgroups: target.cgroups.len(),
        });
        let Some(bpf) = &self.bpf else { return };
        for (event, findings) in self.events.iter_mut().zip(&mut self.findings) {
            findings.is_filtered = bpf.members.is_some() && prefers_whole_cpus(event);
            if bpf.capture.is_some() && is_served(event) {
                event.description.set_call_graph(CallGraph::BpfCopy);
                event.description.stack_bytes = stack_bytes;
            }
        }
    }

    /// A kernel that cannot copy stacks safely, or at all, may still run the other programs.
    fn load(&mut self, wanted: Wanted<'_>) -> Option<LoadedPrograms> {
        let the_rest = || {
            let is_wanted = wanted.members || wanted.wakeups;
            is_wanted.then(|| LoadedPrograms::new(Wanted { stack_bytes: None, ..wanted }))
        };
        let Some(stack_bytes) = wanted.stack_bytes else { return the_rest()?.ok() };
        let (cause, loaded) = if capture::freeze::is_possible() {
            let cause = "copying deeper ones with BPF can freeze this kernel; Linux 6.1.36, 6.3.10 \
                         and 6.4 have the fix";
            (cause.to_owned(), the_rest())
        } else {
            match LoadedPrograms::new(wanted) {
                Ok(loaded) => return Some(loaded),
                Err(error) => {
                    let loaded = matches!(error, Unavailable::Refused(_)).then(the_rest).flatten();
                    (format!("deeper ones need BPF, which {error}"), loaded)
                }
            }
        };
        if stack_bytes > KERNEL_COPY_BYTES {
            self.notices.push(format!("{ONLY_THE_KERNELS_COPY}: {cause}"));
        }
        loaded?.ok()
    }

    /// Each sample takes the full size of the kernel's copy in the ring, however little it uses.
    pub(super) fn fit_stacks_to_rings(&mut self, settings: &Settings, ring_bytes: usize) {
        for event in &mut self.events {
            let is_given = event.stack_bytes.or(settings.stack_bytes).is_some();
            let room = ring_bytes / if is_given { 2 } else { LEAST_SAMPLES_IN_RING };
            let room = room.max(LEAST_STACK_BYTES);
            let description = &mut event.description;
            if description.call_graph() == CallGraph::KernelCopy
                && description.stack_bytes as usize > room
            {
                description.stack_bytes = room as u32;
                let cure = settings.ring_bytes.map_or_else(memlock_cure, |_| "raise -m".into());
                let (stack, ring) = (room >> 10, ring_bytes >> 10);
                let notice = format!("copying {stack} KiB of stack, to fit rings of {ring} KiB");
                self.notices.push(format!("{notice}; {cure}"));
            }
        }
    }
}
