//! Opens a recording's events and rings on every CPU, and keeps them open as CPUs come and go.

mod attrs;
mod coverage;
mod cpu_events;
mod cpu_time;
mod fast_clock;
mod hotplug;
mod late;
mod opener;
mod plan;
mod programs;
mod rings;
mod scripts;
mod stacks;
mod totals;
mod whole_cpu;

use std::collections::BTreeSet;
use std::os::fd::AsFd;

use perf_event_open_sys::bindings::{PERF_SAMPLE_CGROUP, perf_event_attr};
use perfpipe_formats::{Lost, Total};

use super::Settings;
use super::pipeline::{RingQueue, RingReader};
use crate::Error;
use crate::bpf::records::ThreadRegisters;
use crate::bpf::wakeups::Wakeups;
use crate::events::{ResolvedEvent, Scope};
use crate::open_error::explain;
use crate::privilege::dummy;
use crate::sys::perf::EventFd;
use crate::target::{Subject, Target, cpus};
use attrs::Common;
use cpu_events::{CpuEvents, Purpose};
use opener::{Failure, Findings, Opener};
use rings::{RingError, RingSizes, memlock_cure};
use totals::Totals;

/// Threads that start during a scan mostly inherit the events, so few scans are ever needed.
const MOST_SCANS: usize = 8;

/// Everything that a recording has open in the kernel.
pub(super) struct OpenEvents {
    per_cpu: Vec<CpuEvents>,
    opener: Opener,
    target: Target,
    subjects: Vec<Subject>,
    /// The anchors of threads that joined the target later.
    late_anchors: Vec<(u32, EventFd)>,
    sizes: RingSizes,
    /// The counts of the CPUs' events that have closed.
    totals: Totals,
    /// Some thread may have both events of its own and inherited ones.
    pub(super) has_duplicates: bool,
}

impl OpenEvents {
    /// Opens `events` for `subjects`, which `target` came to. Only the side band runs so far.
    pub(super) fn new(
        mut events: Vec<ResolvedEvent>,
        anchor: Option<perf_event_attr>,
        target: &Target,
        subjects: Vec<Subject>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        events.extend(settings.off_cpu.then(plan::off_cpu_event));
        if events.is_empty() {
            return Err(Error::Refused("there is no event to record".to_owned()));
        }
        let mut notices = Vec::new();
        for event in &mut events {
            plan::settle(event, settings, target, &mut notices)?;
        }
        // A thread's events can wait on a CPU that is offline; those of a whole CPU cannot.
        let cpus = if target.is_cpu_wide() { cpus::online() } else { cpus::present() };
        let cpus = cpus.map_err(Error::during("list the CPUs"))?;
        let mut opener = Opener {
            bpf: None,
            copied_clock: None,
            scripts: Default::default(),
            cpu_timers: Default::default(),
            anchor,
            anchors: Vec::new(),
            findings: vec![Findings::default(); events.len()],
            common: common(settings),
            holds_command: target.is_command(),
            starts_at_exec: target.is_command() && settings.delay.is_zero(),
            switches: (settings.off_cpu || events.iter().any(|e| e.scope == Scope::SystemWide))
                .then_some(Purpose::Switches),
            notices,
            events,
        };
        opener.prefer_bpf(
            settings,
            target,
            settings.ring_bytes.unwrap_or(RingSizes::ceiling(cpus.len())),
        );
        if opener.clock(target).is_some_and(|clock| clock.is_inherited) {
            opener.switches.get_or_insert(Purpose::GapSwitches);
        }
        opener.copied_clock = opener.clock_to_copy(settings, target);
        let mut opened = Self {
            per_cpu: Vec::new(),
            sizes: RingSizes::wanted(
                &opener.events,
                cpus.len(),
                settings.ring_bytes,
                opener.switches.is_some(),
            ),
            totals: Totals::new(opener.events.len()),
            opener,
            target: target.clone(),
            subjects,
            late_anchors: Vec::new(),
            has_duplicates: !target.query.is_empty(),
        };
        let mut per_cpu = opened.map_rings(&cpus, settings)?;
        opened.opener.fit_stacks_to_rings(settings, opened.sizes.samples);
        opened.populate(&mut per_cpu)?;
        opened.per_cpu = per_cpu;
        Ok(opened)
    }

    fn map_cpu(&self, cpu: u32) -> Result<CpuEvents, RingError> {
        let rings = rings::map(cpu, self.sizes, &self.home(), self.opener.common)?;
        Ok(CpuEvents::new(cpu, rings))
    }

    fn home(&self) -> Subject {
        if self.target.is_cpu_wide() { Subject::Everything } else { Subject::Thread(0) }
    }

    /// All rings draw on one allowance of locked memory, so they shrink together.
    fn map_rings(&mut self, cpus: &[u32], settings: &Settings) -> Result<Vec<CpuEvents>, Error> {
        let wanted = self.sizes.samples;
        let per_cpu = loop {
            match cpus.iter().map(|&cpu| self.map_cpu(cpu)).collect() {
                Ok(per_cpu) => break per_cpu,
                Err(RingError::Open(error)) => {
                    return Err(explain(&self.opener.events[0], &self.home(), &error));
                }
                Err(RingError::Map(error)) => {
                    let cause = || format!("cannot map even the smallest rings: {error}");
                    let refusal = || Error::Refused(format!("{}; {}", cause(), memlock_cure()));
                    self.sizes = self.sizes.smaller().ok_or_else(refusal)?;
                }
            }
        };
        if self.sizes.samples < wanted && settings.ring_bytes.is_some() {
            let size = self.sizes.samples >> 10;
            self.opener.notices.push(format!("rings hold only {size} KiB; {}", memlock_cure()));
        }
        Ok(per_cpu)
    }

    /// The side band is open on all CPUs and outside a cgroup too: a process may map its files
    /// before it comes to where it is sampled.
    fn populate(&mut self, per_cpu: &mut [CpuEvents]) -> Result<(), Error> {
        let online = cpus::online().map_err(Error::during("list the online CPUs"))?;
        for cpu_events in per_cpu.iter_mut() {
            if self.target.is_cpu_wide() {
                unless_gone(self.opener.open_side_band(cpu_events, &Subject::Everything))?;
            }
            if online.contains(&cpu_events.cpu) {
                let watched = self.target.watches_cpu(cpu_events.cpu);
                unless_gone(self.opener.open_on_cpu(cpu_events, watched))?;
            }
        }
        for (index, subject) in (0..).zip(self.subjects.clone()) {
            if let (Subject::Cgroup(folder), Some(bpf)) = (&subject, &self.opener.bpf) {
                bpf.programs.add_cgroup(index, folder.as_fd());
            }
            self.attach(per_cpu, &subject)?;
        }
        // The kernel reports a mapping only to the thread that makes it.
        for sibling in self.target.siblings().into_iter().map(Subject::Thread) {
            for cpu_events in per_cpu.iter_mut() {
                unless_gone(self.opener.open_side_band(cpu_events, &sibling))?;
            }
        }
        self.attach_to_new_threads(per_cpu)
    }

    fn attach(&mut self, per_cpu: &mut [CpuEvents], subject: &Subject) -> Result<(), Error> {
        if !self.target.is_cpu_wide() {
            unless_gone(self.opener.open_anchor(subject))?;
            for cpu_events in per_cpu.iter_mut() {
                unless_gone(self.opener.open_side_band(cpu_events, subject))?;
            }
            // In this order, whatever a thread starts meanwhile is never sampled without its side
            // band, and never inherits an event without being a member.
            unless_gone(self.opener.add_thread(subject, self.target.cpus.as_deref()))?;
        }
        for cpu_events in per_cpu {
            if self.target.watches_cpu(cpu_events.cpu) {
                unless_gone(self.opener.open_on_target(cpu_events, subject))?;
            }
        }
        Ok(())
    }

    /// A thread that started during the last scan has the events only if its parent had them.
    fn attach_to_new_threads(&mut self, per_cpu: &mut [CpuEvents]) -> Result<(), Error> {
        let mut known: BTreeSet<u32> = self.threads().collect();
        for _ in 0..MOST_SCANS {
            let mut threads = self.target.threads();
            threads.retain(|&tid| known.insert(tid));
            if threads.is_empty() {
                break;
            }
            self.has_duplicates = true;
            for subject in threads.into_iter().map(Subject::Thread) {
                self.attach(per_cpu, &subject)?;
                self.subjects.push(subject);
            }
        }
        Ok(())
    }

    /// The threads that events were opened for.
    pub(super) fn threads(&self) -> impl Iterator<Item = u32> {
        self.subjects.iter().filter_map(|subject| match subject {
            Subject::Thread(tid) => Some(*tid),
            _ => None,
        })
    }

    pub(super) fn cpus(&self) -> usize {
        self.per_cpu.len()
    }

    pub(super) fn events(&self) -> &[ResolvedEvent] {
        &self.opener.events
    }

    /// Whether context switches belong in the stream.
    pub(super) fn keeps_switches(&self) -> bool {
        self.opener.switches == Some(Purpose::Switches)
    }

    pub(super) fn wants_data_mappings(&self) -> bool {
        self.opener.common.side_band(self.events()).mmap_data() == 1
    }

    /// The user registers of the target's threads, if BPF can tell them.
    pub(super) fn thread_registers(&self) -> Vec<ThreadRegisters> {
        self.opener.bpf.as_ref().and_then(|bpf| bpf.thread_registers().ok()).unwrap_or_default()
    }

    /// Tells whether a thread is in a wait whose stack has been put off, if any can be.
    pub(super) fn put_off_stacks(&self) -> Option<impl Fn(u32) -> bool> {
        let bpf = self.opener.bpf.as_ref().filter(|bpf| bpf.samples_short_waits())?;
        Some(|tid| Wakeups::has_put_off_stack(&bpf.programs, tid))
    }

    /// The fallbacks taken since the last call.
    pub(super) fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.opener.notices)
    }

    /// Hands over the rings of all CPUs.
    pub(super) fn connect(&mut self) -> Result<Vec<(RingReader, RingQueue)>, Error> {
        self.connect_from(0)
    }

    fn connect_from(&mut self, first: usize) -> Result<Vec<(RingReader, RingQueue)>, Error> {
        let layouts = self.opener.layouts(!self.target.is_cpu_wide());
        let mut channels = Vec::new();
        for cpu_events in &mut self.per_cpu[first..] {
            let connected = cpu_events.connect(layouts.clone(), self.opener.common.counts_lost);
            channels.extend(connected.map_err(Error::during("connect a ring"))?);
        }
        Ok(channels)
    }

    /// Starts sampling, where the command's `exec` is not going to.
    pub(super) fn enable(&self) -> Result<(), Error> {
        let enabled = self.per_cpu.iter().try_for_each(|cpu_events| cpu_events.enable_from(0));
        enabled
            .and_then(|()| self.opener.cpu_timers.enable())
            .map_err(Error::during("start sampling"))
    }

    pub(super) fn disable(&self) {
        self.per_cpu.iter().for_each(CpuEvents::disable);
        self.opener.cpu_timers.disable();
    }

    /// See [`CpuEvents::new_losses`].
    pub(super) fn new_losses(&mut self, thorough: bool) -> Vec<Lost> {
        let events = &self.opener.events;
        self.per_cpu
            .iter_mut()
            .flat_map(|cpu_events| cpu_events.new_losses(thorough, events))
            .collect()
    }

    /// What the counters read now.
    pub(super) fn totals(&self) -> Vec<Total> {
        let mut totals = self.totals.clone();
        for cpu_events in &self.per_cpu {
            let on_whole_cpus =
                |index| self.target.is_cpu_wide() || self.opener.is_on_whole_cpus(index);
            totals.add(cpu_events, on_whole_cpus);
        }
        totals.finish(self.events())
    }
}

fn unless_gone(outcome: Result<(), Failure>) -> Result<(), Error> {
    match outcome {
        Err(Failure::Fatal(error)) => Err(error),
        Ok(()) | Err(Failure::Gone) => Ok(()),
    }
}

fn common(settings: &Settings) -> Common {
    let common = Common { clock: settings.clock, counts_lost: true, has_cgroups: false };
    let trial = EventFd::open(&common.ring_owner(1), &Subject::Thread(0), None, None);
    let is_unknown = trial.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL));
    let with_cgroup = perf_event_attr { sample_type: PERF_SAMPLE_CGROUP.into(), ..dummy() };
    let has_cgroups = EventFd::open(&with_cgroup, &Subject::Thread(0), None, None).is_ok();
    Common { counts_lost: !is_unknown, has_cgroups, ..common }
}
