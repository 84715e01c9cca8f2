//! Opens the descriptors that belong to a whole CPU whatever the target is: the events that fire in
//! other tasks, the clocks whose samples BPF picks, and the outputs through which BPF writes.

use perf_event_open_sys::bindings::perf_event_attr;
use perfpipe_formats::{CallGraph, EventKind};

use super::cpu_events::{CpuEvents, Descriptor, Purpose, Start};
use super::opener::{Failure, Opener};
use super::scripts::trace_event;
use crate::Error;
use crate::capture::{Recipients, Wanted};
use crate::events::Scope;
use crate::record::pipeline::{QueueUpdate, RingKind};
use crate::sys::perf::EventFd;
use crate::target::Subject;

impl Opener {
    /// Whether the event is opened on whole CPUs, and not on the target's subjects.
    pub(super) fn is_on_whole_cpus(&self, index: usize) -> bool {
        self.events[index].scope != Scope::Target || self.findings[index].is_filtered
    }

    /// Whether a target of threads has anything open on whole CPUs.
    pub(super) fn uses_whole_cpus(&self) -> bool {
        self.bpf.is_some() || (0..self.events.len()).any(|index| self.is_on_whole_cpus(index))
    }

    /// The target's threads can be woken from a CPU that is not `watched`.
    pub(super) fn open_on_cpu(
        &mut self,
        cpu_events: &mut CpuEvents,
        watched: bool,
    ) -> Result<(), Failure> {
        let failure = |error| Failure::Fatal(Error::during("connect BPF to a ring")(error));
        self.open_wakeup_output(cpu_events).map_err(failure)?;
        if watched {
            self.open_fragment_output(cpu_events).map_err(failure)?;
            self.open_waker_output(cpu_events).map_err(failure)?;
            self.open_events(cpu_events, &Subject::Everything, true)?;
        }
        Ok(())
    }

    fn open_fragment_output(&self, cpu_events: &mut CpuEvents) -> std::io::Result<()> {
        let Some((bpf, capture)) =
            self.bpf.as_ref().and_then(|it| Some((it, it.capture.as_ref()?)))
        else {
            return Ok(());
        };
        let (cpu, attr) = (cpu_events.cpu, self.common.bpf_output());
        let fd = EventFd::open(&attr, &Subject::Everything, Some(cpu), None)?;
        let events = self.events.iter().map(|event| {
            let stack = event.description.call_graph() == CallGraph::BpfCopy;
            let script = stack || trace_event(event).is_some();
            (event.description.kind(), Wanted { stack, script })
        });
        let recipients =
            Recipients { events: events.collect(), objects: self.scripts.objects.clone() };
        let output = cpu_events.add(Descriptor::on_cpu(fd, Purpose::Fragments, Start::Implied))?;
        let reassembler = capture.connect(&bpf.programs, cpu, (output, &attr), recipients)?;
        cpu_events.update_queue(RingKind::Samples, QueueUpdate::Reassembler(reassembler));
        Ok(())
    }

    /// A waker's sample is like one of the off-CPU event, with the woken thread as its raw data.
    pub(super) fn waker_attr(&self) -> perf_event_attr {
        let off_cpu = self.events.iter().find(|it| it.description.kind() == EventKind::OffCpu);
        let output = self.common.bpf_output();
        off_cpu.map_or(output, |event| self.common.sampling(event, output))
    }

    fn open_waker_output(&self, cpu_events: &mut CpuEvents) -> std::io::Result<()> {
        let Some(bpf) = self.bpf.as_ref().filter(|bpf| bpf.reports_wakeups()) else {
            return Ok(());
        };
        let (cpu, mut attr) = (cpu_events.cpu, self.waker_attr());
        Start::OnRequest.apply(&mut attr);
        let fd = EventFd::open(&attr, &Subject::Everything, Some(cpu), None)?;
        let output = cpu_events.add(Descriptor::on_cpu(fd, Purpose::Wakers, Start::OnRequest))?;
        bpf.connect_wakers(cpu, output)
    }

    fn open_wakeup_output(&self, cpu_events: &mut CpuEvents) -> std::io::Result<()> {
        let Some(bpf) = self.bpf.as_ref().filter(|bpf| bpf.reports_wakeups()) else {
            return Ok(());
        };
        let (cpu, mut attr) = (cpu_events.cpu, self.common.bpf_output());
        Start::OnRequest.apply(&mut attr);
        let fd = EventFd::open(&attr, &Subject::Everything, Some(cpu), None)?;
        let output = cpu_events.add(Descriptor::on_cpu(fd, Purpose::Wakeups, Start::OnRequest))?;
        bpf.connect_wakeups(cpu, output)
    }
}
