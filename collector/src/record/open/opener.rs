//! Opens the events for one subject on one CPU, and settles for less where the kernel insists.

use std::io;
use std::os::fd::AsFd;

use perf_event_open_sys::bindings::{PERF_SAMPLE_CALLCHAIN, perf_event_attr};
use perfpipe_formats::kernel::Layout;
use perfpipe_formats::{CallGraph, EventKind};

use super::attrs::Common;
use super::cpu_events::{CpuEvents, Descriptor, Purpose, Start};
use super::cpu_time::CpuTimers;
use super::plan::{is_clock, lbr_refusal};
use super::programs::LoadedPrograms;
use crate::events::{ResolvedEvent, Role};
use crate::open_error::explain;
use crate::privilege::{cure_for_kernel_mode, is_denial, keep_to_user_mode, setting};
use crate::record::gaps::SampledClock;
use crate::record::host::ARCH;
use crate::runtimes::Scripts;
use crate::sys::perf::{EventFd, attr_bytes};
use crate::target::Subject;
use crate::{Clock, Error};

/// What has been learnt about an event by opening it.
#[derive(Clone, Copy, Default)]
pub(super) struct Findings {
    /// A descriptor is open, so its settings can no longer change.
    is_open: bool,
    /// The kernel cannot read its group in threads that inherit it.
    no_inherit: bool,
    /// It is in the header, but the kernel does not allow it.
    pub(super) is_absent: bool,
    /// It is open on whole CPUs, where BPF drops the samples of all but the target's threads.
    pub(super) is_filtered: bool,
}

/// Why nothing more can be opened for a subject.
pub(super) enum Failure {
    /// The thread has exited.
    Gone,
    Fatal(Error),
}

/// The events of a recording, and how to open them.
pub(super) struct Opener {
    pub(super) events: Vec<ResolvedEvent>,
    pub(super) findings: Vec<Findings>,
    pub(super) common: Common,
    pub(super) bpf: Option<LoadedPrograms>,
    /// The clock that has a faster copy.
    pub(super) copied_clock: Option<SampledClock>,
    pub(super) scripts: Scripts,
    pub(super) cpu_timers: CpuTimers,
    /// See [`Selection::anchor`](crate::events::Selection::anchor).
    pub(super) anchor: Option<perf_event_attr>,
    pub(super) anchors: Vec<EventFd>,
    /// The subject is a command that has yet to `exec`.
    pub(super) holds_command: bool,
    /// Sampling starts with that `exec`.
    pub(super) starts_at_exec: bool,
    /// What context switches are recorded for, if they are.
    pub(super) switches: Option<Purpose>,
    pub(super) notices: Vec<String>,
}

impl Opener {
    /// The layout of each event, then that of the descriptors that take no samples, and then those
    /// of wake-ups and of wakers.
    pub(super) fn layouts(&self, on_threads: bool) -> Vec<Layout> {
        let of_events = self.events.iter().zip(&self.findings).map(|(event, findings)| {
            let base = event.counters.first().map(|counter| counter.attr).unwrap_or_default();
            let mut attr = self.sampling(event, base);
            attr.set_inherit((on_threads && !findings.no_inherit && !findings.is_filtered).into());
            attr
        });
        let others =
            [self.common.side_band(&self.events), self.common.bpf_output(), self.waker_attr()];
        let attrs = of_events.chain(others);
        attrs.map(|attr| Layout::new(attr_bytes(&attr), ARCH)).collect()
    }

    /// See `leaving_stack` in `collector/bpf/wait_stacks.bpf.c` for an event without call chains.
    fn sampling(&self, event: &ResolvedEvent, attr: perf_event_attr) -> perf_event_attr {
        let mut attr = self.common.sampling(event, attr);
        if event.description.kind() == EventKind::OffCpu
            && self.bpf.as_ref().is_some_and(LoadedPrograms::samples_short_waits)
        {
            attr.sample_type &= !u64::from(PERF_SAMPLE_CALLCHAIN);
        }
        attr
    }

    pub(super) fn open_anchor(&mut self, thread: &Subject) -> Result<(), Failure> {
        let anchor = self.anchor.map(|attr| EventFd::open(&attr, thread, None, None)).transpose();
        let anchor = anchor.map_err(|error| self.failure(0, thread, &error))?;
        self.anchors.extend(anchor);
        Ok(())
    }

    pub(super) fn open_side_band(
        &self,
        cpu_events: &mut CpuEvents,
        subject: &Subject,
    ) -> Result<(), Failure> {
        let attr = self.common.side_band(&self.events);
        let start = if self.holds_command { Start::AtExec } else { Start::Implied };
        self.open_helper(cpu_events, subject, attr, Purpose::SideBand, start)
    }

    /// What starts the sampling of `subject`.
    fn start_for(&self, subject: &Subject) -> Start {
        match subject {
            Subject::Thread(_) if self.starts_at_exec => Start::AtExec,
            _ => Start::OnRequest,
        }
    }

    fn open_helper(
        &self,
        cpu_events: &mut CpuEvents,
        subject: &Subject,
        mut attr: perf_event_attr,
        purpose: Purpose,
        start: Start,
    ) -> Result<(), Failure> {
        attr.set_inherit(matches!(subject, Subject::Thread(_)).into());
        start.apply(&mut attr);
        EventFd::open(&attr, subject, Some(cpu_events.cpu), None)
            .and_then(|fd| cpu_events.add(Descriptor::new(fd, purpose, start)).map(drop))
            .map_err(|error| self.failure(0, subject, &error))
    }

    /// Opens the events that follow the target.
    pub(super) fn open_on_target(
        &mut self,
        cpu_events: &mut CpuEvents,
        subject: &Subject,
    ) -> Result<(), Failure> {
        if let Some(purpose) = self.switches {
            let (attr, start) = (self.common.switches(), self.start_for(subject));
            self.open_helper(cpu_events, subject, attr, purpose, start)?;
        }
        self.open_events(cpu_events, subject, false)?;
        self.open_fast_clock(cpu_events, subject)
    }

    /// Makes `thread` one of the target's for BPF, and measures its CPU time on `cpus`.
    pub(super) fn add_thread(
        &mut self,
        thread: &Subject,
        cpus: Option<&[u32]>,
    ) -> Result<(), Failure> {
        let members = self.bpf.as_ref().and_then(|bpf| bpf.members.as_ref());
        if let (Some(members), &Subject::Thread(tid)) = (members, thread) {
            members.add(tid).map_err(bpf_failure)?;
        }
        if !self.events.iter().any(|event| event.description.is_cpu_clock()) {
            return Ok(());
        }
        let added = self.cpu_timers.add(self.common, thread, cpus, self.start_for(thread));
        added.map_err(|error| self.failure(0, thread, &error))
    }

    /// Opens the events that belong on `whole_cpus`, or else the others.
    pub(super) fn open_events(
        &mut self,
        cpu_events: &mut CpuEvents,
        subject: &Subject,
        whole_cpus: bool,
    ) -> Result<(), Failure> {
        // The last group, and where its leader is among the CPU's descriptors.
        let mut leader: Option<(u32, usize)> = None;
        for index in 0..self.events.len() {
            if self.is_on_whole_cpus(index) != whole_cpus {
                continue;
            }
            let group = self.events[index].description.group;
            leader = leader.filter(|(led, _)| group != 0 && *led == group);
            let leader_fd = leader.map(|(_, at)| &cpu_events.descriptors[at].fd);
            let Some(fd) = self.open_event(index, subject, cpu_events.cpu, leader_fd)? else {
                continue;
            };
            let event = &self.events[index];
            if let Some(filter) = &event.filter {
                fd.set_filter(filter).map_err(|error| bad_filter(event, &error))?;
            }
            let members = self.events.iter().filter(|other| other.description.group == group);
            let descriptor = Descriptor {
                fd,
                purpose: Purpose::Event(index as u32),
                start: leader.map_or(self.start_for(subject), |_| Start::Implied),
                group_size: (event.role == Role::ReadsGroup).then(|| members.count()),
                is_on_whole_cpu: whole_cpus,
                late_thread: None,
            };
            leader.get_or_insert((group, cpu_events.descriptors.len()));
            cpu_events.add(descriptor).map_err(|error| self.failure(index, subject, &error))?;
        }
        Ok(())
    }

    /// `None` if the event does not run on this CPU.
    fn open_event(
        &mut self,
        index: usize,
        subject: &Subject,
        cpu: u32,
        leader: Option<&EventFd>,
    ) -> Result<Option<EventFd>, Failure> {
        let on_thread = matches!(subject, Subject::Thread(_));
        loop {
            let (event, findings) = (&self.events[index], self.findings[index]);
            let Some(attr) = event.attr_on(cpu).filter(|_| !findings.is_absent) else {
                return Ok(None);
            };
            let mut attr = self.sampling(event, attr);
            attr.set_inherit((on_thread && !findings.no_inherit).into());
            // An idle CPU has no ticks, so the kernel would throttle a clock that sampled it.
            if findings.is_filtered && is_clock(&event.description) {
                attr.set_exclude_idle(1);
            }
            leader.map_or(self.start_for(subject), |_| Start::Implied).apply(&mut attr);
            match EventFd::open(&attr, subject, Some(cpu), leader) {
                Ok(fd) => {
                    self.attach_program(index, &fd, &attr, subject, cpu).map_err(bpf_failure)?;
                    self.findings[index].is_open = true;
                    return Ok(Some(fd));
                }
                Err(error) if !findings.is_open && self.settle_for_less(index, &attr, &error) => {}
                Err(error) => return Err(self.failure(index, subject, &error)),
            }
        }
    }

    fn attach_program(
        &mut self,
        index: usize,
        fd: &EventFd,
        attr: &perf_event_attr,
        subject: &Subject,
        cpu: u32,
    ) -> io::Result<()> {
        let Some(bpf) = &mut self.bpf else { return Ok(()) };
        match (&mut bpf.capture, &bpf.members) {
            (Some(capture), _)
                if self.events[index].description.call_graph() == CallGraph::BpfCopy =>
            {
                capture.attach((fd, self.events[index].description.kind()), attr, subject, cpu)
            }
            (_, Some(members)) if self.findings[index].is_filtered => {
                members.filter.attach(fd.as_fd())
            }
            _ => Ok(()),
        }
    }

    /// Changes the event so that another try may succeed, if there is a way.
    fn settle_for_less(&mut self, index: usize, attr: &perf_event_attr, error: &io::Error) -> bool {
        let event = &mut self.events[index];
        let is_unsupported = matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EOPNOTSUPP));
        let paranoid = setting("paranoid").unwrap_or(2);
        if is_denial(error) && event.description.kind() == EventKind::OffCpu {
            self.findings[index].is_absent = true;
            self.notices.push(format!(
                "waits have durations but no stacks, since kernel.perf_event_paranoid is \
                 {paranoid}; for stacks, {}",
                cure_for_kernel_mode()
            ));
        } else if is_denial(error) && attr.exclude_kernel() == 0 && works_in_user_mode(event) {
            event.attrs_mut().for_each(keep_to_user_mode);
            self.notices.push(format!(
                "sampling user mode only, since kernel.perf_event_paranoid is {paranoid}; for the \
                 kernel too, {}",
                cure_for_kernel_mode()
            ));
        } else if is_unsupported && event.lowers_precision && attr.precise_ip() > 0 {
            event.attrs_mut().for_each(|lower| lower.set_precise_ip(attr.precise_ip() - 1));
        } else if is_unsupported && event.role == Role::ReadsGroup && attr.inherit() == 1 {
            let group = event.description.group;
            for (event, findings) in self.events.iter().zip(&mut self.findings) {
                findings.no_inherit |= event.description.group == group;
            }
            self.notices.push(
                "a group with :S misses new threads and children before Linux 6.12; -a and -G see \
                 them"
                    .to_owned(),
            );
        } else {
            return false;
        }
        true
    }

    pub(super) fn failure(&self, index: usize, subject: &Subject, error: &io::Error) -> Failure {
        let event = &self.events[index];
        match error.raw_os_error() {
            Some(libc::ESRCH) => Failure::Gone,
            Some(libc::EOPNOTSUPP | libc::EINVAL)
                if event.description.call_graph() == CallGraph::Lbr =>
            {
                Failure::Fatal(lbr_refusal(event, "this processor records no call stack"))
            }
            Some(libc::EINVAL) if self.common.clock == Clock::Boottime && !event.is_software() => {
                Failure::Fatal(Error::Refused(format!(
                    "the kernel allows -k boottime only for software events, such as cpu-clock, \
                     and not for {}",
                    event.description.name
                )))
            }
            _ => Failure::Fatal(explain(event, subject, error)),
        }
    }
}

fn works_in_user_mode(event: &ResolvedEvent) -> bool {
    !event.modes_given
        && matches!(event.description.kind(), EventKind::Counter | EventKind::Breakpoint)
        && !event.happens_only_in_the_kernel()
}

fn bpf_failure(error: io::Error) -> Failure {
    if error.raw_os_error() == Some(libc::ESRCH) {
        return Failure::Gone;
    }
    Failure::Fatal(Error::during("attach a BPF program")(error))
}

fn bad_filter(event: &ResolvedEvent, error: &io::Error) -> Failure {
    let name = &event.description.name;
    let fields: Vec<&str> = event.description.fields.iter().map(|f| f.name.as_str()).collect();
    Failure::Fatal(Error::Refused(format!(
        "the kernel refuses the filter of {name}: {error}; a filter reads like 'count > 4096 && fd \
         == 1', and the fields are: {}",
        fields.join(", ")
    )))
}
