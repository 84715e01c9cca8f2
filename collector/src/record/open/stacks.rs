//! Decides who copies stacks, BPF or the kernel, and how much of them.

use std::io;
use std::os::fd::AsFd;

use perfpipe_formats::{CallGraph, EventKind};

use super::cpu_events::{CpuEvents, Descriptor, Purpose, Start};
use super::opener::Opener;
use super::plan::KERNEL_COPY_BYTES;
use super::rings::memlock_cure;
use crate::StackMethod;
use crate::capture::{self, Capture};
use crate::events::ResolvedEvent;
use crate::record::Settings;
use crate::sys::perf::EventFd;
use crate::target::Subject;

/// A ring that holds fewer samples than this loses some at the slightest delay.
const LEAST_SAMPLES_IN_RING: usize = 8;
const LEAST_STACK_BYTES: usize = 1024;

impl Opener {
    /// Has BPF copy the stacks that it can, where it is permitted. No ring exceeds `ring_bytes`.
    pub(super) fn prefer_bpf(&mut self, settings: &Settings, ring_bytes: usize) {
        let is_served = |event: &ResolvedEvent| {
            matches!(event.stacks.or(settings.stacks), None | Some(StackMethod::Auto))
                && event.description.call_graph() == CallGraph::KernelCopy
                && event.stack_bytes.is_none()
                && Capture::serves(event)
        };
        let is_too_large = |bytes: Option<u32>| bytes > Some(KERNEL_COPY_BYTES + 8);
        if self.events.iter().any(|event| is_too_large(event.stack_bytes)) {
            let notice = "the term stack-size sizes the kernel's copy, of at most 64 KiB";
            self.notices.push(format!("{notice}; --stack-size goes further"));
        }
        if !self.events.iter().any(is_served) {
            if is_too_large(settings.stack_bytes) {
                self.notices.push("the kernel copies at most 64 KiB of these stacks".to_owned());
            }
            return;
        }
        let fitting = (ring_bytes / 2).min(capture::DEFAULT_STACK_BYTES as usize) as u32;
        let stack_bytes = settings.stack_bytes.unwrap_or(fitting).next_multiple_of(8);
        let is_probe = |event: &ResolvedEvent| {
            matches!(event.description.kind(), EventKind::Uprobe | EventKind::Uretprobe)
        };
        let has_probes = self.events.iter().any(|event| is_served(event) && is_probe(event));
        match Capture::new(stack_bytes, has_probes) {
            Ok(capture) => {
                self.capture = Some(capture);
                for event in self.events.iter_mut().filter(|event| is_served(event)) {
                    event.description.set_call_graph(CallGraph::BpfCopy);
                    event.description.stack_bytes = stack_bytes;
                }
            }
            Err(_) if stack_bytes <= KERNEL_COPY_BYTES => {}
            Err(unavailable) => self.notices.push(unavailable.to_string()),
        }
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

    /// Opens the event through which BPF writes to the CPU's ring, if it copies any stacks.
    /// What does not fit there is counted as lost by the first event that it serves.
    pub(super) fn open_bpf_output(&self, cpu_events: &mut CpuEvents) -> io::Result<()> {
        let is_served = |e: &ResolvedEvent| e.description.call_graph() == CallGraph::BpfCopy;
        let (Some(capture), Some(event)) = (&self.capture, self.events.iter().position(is_served))
        else {
            return Ok(());
        };
        let attr = capture::output_attr(&self.common.ring_owner(0));
        let fd = EventFd::open(&attr, &Subject::Everything, Some(cpu_events.cpu), None)?;
        let (id, bpf_output) = (fd.id()?, fd.as_fd().try_clone_to_owned()?);
        let purpose = Purpose::BpfOutput(event as u32);
        cpu_events.add(Descriptor { fd, purpose, start: Start::Implied, group_size: None })?;
        cpu_events.reassemble_with(capture.connect(
            cpu_events.cpu,
            bpf_output.as_fd(),
            id,
            &attr,
        )?);
        Ok(())
    }
}
