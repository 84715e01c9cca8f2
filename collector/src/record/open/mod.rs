//! Opens a recording's events and rings on every CPU, and keeps them open as CPUs come and go.

mod attrs;
mod hotplug;
mod opener;
mod plan;
mod rings;
mod stacks;
mod station;
mod totals;

use std::collections::BTreeSet;

use perf_event_open_sys::bindings::perf_event_attr;
use perfpipe_formats::{Event, EventKind, Lost, Total};

use super::Settings;
use super::flow::{Lane, Tap};
use crate::Error;
use crate::events::{ResolvedEvent, Scope};
use crate::refusal::explain;
use crate::sys::perf::EventFd;
use crate::target::{Subject, Target, cpus};
use attrs::Common;
use opener::{Failure, Findings, Opener};
use rings::{RingError, RingPair, RingSizes, memlock_cure};
use station::Station;
use totals::Totals;

/// Threads that start during a scan mostly inherit the events, so few scans are ever needed.
const MOST_SCANS: usize = 8;

/// Everything that a recording has open in the kernel.
pub(super) struct Opened {
    stations: Vec<Station>,
    opener: Opener,
    target: Target,
    subjects: Vec<Subject>,
    sizes: RingSizes,
    /// The counts of the stations that have closed.
    totals: Totals,
    /// Some thread may have both events of its own and inherited ones.
    pub(super) has_duplicates: bool,
}

impl Opened {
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
            capture: None,
            anchor,
            anchors: Vec::new(),
            findings: vec![Findings::default(); events.len()],
            common: common(settings),
            holds_command: target.is_command(),
            starts_at_exec: target.is_command() && settings.delay.is_zero(),
            wants_switches: settings.off_cpu || events.iter().any(|e| e.scope == Scope::SystemWide),
            notices,
            events,
        };
        opener.prefer_bpf(settings, settings.ring_bytes.unwrap_or(RingSizes::ceiling(cpus.len())));
        let mut opened = Self {
            stations: Vec::new(),
            sizes: RingSizes::wanted(&opener.events, cpus.len(), settings.ring_bytes),
            totals: Totals::new(opener.events.len()),
            opener,
            target: target.clone(),
            subjects,
            has_duplicates: false,
        };
        let mut stations = opened.map_rings(&cpus, settings)?;
        opened.opener.fit_stacks_to_rings(settings, opened.sizes.samples);
        opened.populate(&mut stations)?;
        opened.stations = stations;
        Ok(opened)
    }

    fn map_pair(&self, cpu: u32) -> Result<Station, RingError> {
        RingPair::map(cpu, self.sizes, &self.home(), self.opener.common).map(Station::new)
    }

    fn home(&self) -> Subject {
        if self.target.is_cpu_wide() { Subject::Everything } else { Subject::Thread(0) }
    }

    /// All rings draw on one allowance of locked memory, so they shrink together.
    fn map_rings(&mut self, cpus: &[u32], settings: &Settings) -> Result<Vec<Station>, Error> {
        let wanted = self.sizes.samples;
        let stations = loop {
            match cpus.iter().map(|&cpu| self.map_pair(cpu)).collect() {
                Ok(stations) => break stations,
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
        Ok(stations)
    }

    /// The side band is open on all CPUs and outside a cgroup too: a process may map its files
    /// before it comes to where it is sampled.
    fn populate(&mut self, stations: &mut [Station]) -> Result<(), Error> {
        let online = self.target.online_cpus()?;
        for station in stations.iter_mut() {
            if self.target.is_cpu_wide() {
                unless_gone(self.opener.open_side_band(station, &Subject::Everything))?;
            }
            if online.contains(&station.cpu) {
                unless_gone(self.opener.open_on_cpu(station))?;
                self.opener.open_outlet(station).map_err(Error::during("connect BPF to a ring"))?;
            }
        }
        for subject in self.subjects.clone() {
            self.attach(stations, &subject)?;
        }
        // The kernel reports a mapping only to the thread that makes it.
        for sibling in self.target.siblings().into_iter().map(Subject::Thread) {
            for station in stations.iter_mut() {
                unless_gone(self.opener.open_side_band(station, &sibling))?;
            }
        }
        self.attach_to_new_threads(stations)
    }

    fn attach(&mut self, stations: &mut [Station], subject: &Subject) -> Result<(), Error> {
        if !self.target.is_cpu_wide() {
            unless_gone(self.opener.open_anchor(subject))?;
            for station in stations.iter_mut() {
                unless_gone(self.opener.open_side_band(station, subject))?;
            }
        }
        for station in stations {
            if self.target.watches_cpu(station.cpu) {
                unless_gone(self.opener.open_on_target(station, subject))?;
            }
        }
        Ok(())
    }

    /// A thread that started during the last scan has the events only if its parent had them.
    fn attach_to_new_threads(&mut self, stations: &mut [Station]) -> Result<(), Error> {
        let mut known: BTreeSet<u32> = self.threads().collect();
        for _ in 0..MOST_SCANS {
            let mut threads = self.target.threads();
            threads.retain(|&tid| known.insert(tid));
            if threads.is_empty() {
                break;
            }
            self.has_duplicates = true;
            for subject in threads.into_iter().map(Subject::Thread) {
                self.attach(stations, &subject)?;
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
        self.stations.len()
    }

    pub(super) fn events(&self) -> &[ResolvedEvent] {
        &self.opener.events
    }

    /// The header's events, as they were opened.
    pub(super) fn descriptions(&self) -> Vec<Event> {
        let describe = |(event, findings): (&ResolvedEvent, &Findings)| {
            let attr = event.counters.first().map(|counter| counter.attr).unwrap_or_default();
            Event {
                excludes_kernel: attr.exclude_kernel() == 1 || findings.is_absent,
                excludes_user: attr.exclude_user() == 1,
                precision: attr.precise_ip() as u32,
                ..event.description.clone()
            }
        };
        self.opener.events.iter().zip(&self.opener.findings).map(describe).collect()
    }

    /// The index of the off-CPU event, if there is one.
    pub(super) fn off_cpu_event(&self) -> Option<usize> {
        self.events().iter().position(|event| event.description.kind() == EventKind::OffCpu)
    }

    /// The first event that measures CPU time and was denied the kernel's share of it.
    pub(super) fn blind_event(&self) -> Option<usize> {
        self.events().iter().zip(&self.opener.findings).position(|(event, findings)| {
            findings.kernel_denied && event.description.cpu_time_ns(1).is_some()
        })
    }

    pub(super) fn wants_data_mappings(&self) -> bool {
        self.opener.common.side_band(self.events()).mmap_data() == 1
    }

    /// The fallbacks taken since the last call.
    pub(super) fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.opener.notices)
    }

    /// Hands over the rings of all CPUs.
    pub(super) fn connect(&mut self) -> Result<Vec<(Tap, Lane)>, Error> {
        self.connect_from(0)
    }

    fn connect_from(&mut self, first: usize) -> Result<Vec<(Tap, Lane)>, Error> {
        let layouts = self.opener.layouts(!self.target.is_cpu_wide());
        let mut channels = Vec::new();
        for station in &mut self.stations[first..] {
            let connected = station.connect(layouts.clone(), self.opener.common.counts_lost);
            channels.extend(connected.map_err(Error::during("connect a ring"))?);
        }
        Ok(channels)
    }

    /// Starts sampling, where the command's `exec` is not going to.
    pub(super) fn enable(&self) -> Result<(), Error> {
        self.stations.iter().try_for_each(Station::enable).map_err(Error::during("start sampling"))
    }

    pub(super) fn disable(&self) {
        self.stations.iter().for_each(Station::disable);
    }

    /// See [`Station::new_losses`].
    pub(super) fn new_losses(&mut self, thorough: bool) -> Vec<Lost> {
        let events = &self.opener.events;
        self.stations.iter_mut().flat_map(|station| station.new_losses(thorough, events)).collect()
    }

    /// What the counters read now.
    pub(super) fn totals(&self) -> Vec<Total> {
        let mut totals = self.totals.clone();
        for station in &self.stations {
            totals.add(station, self.events(), self.target.is_cpu_wide());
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
    let common = Common { clock: settings.clock, counts_lost: true };
    let trial = EventFd::open(&common.ring_owner(1), &Subject::Thread(0), None, None);
    let is_unknown = trial.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL));
    Common { counts_lost: !is_unknown, ..common }
}
