//! Opens a counter for each event on each thread or CPU, and notes the events that cannot be had.

use std::collections::BTreeSet;
use std::io;

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};

use super::counters::Counters;
use super::descendants::Descendants;
use super::measurement::{Part, Reading, State};
use super::open_counter::{CounterFd, OpenCounter, PossibleTime};
use super::settings::{Settings, Split};
use crate::Error;
use crate::events::{ResolvedEvent, Scope, Selection};
use crate::open_error;
use crate::privilege::{cure_for_kernel_mode, dummy, is_denial, open_or_user_mode};
use crate::sys::perf::EventFd;
use crate::target::{Run, Subject};

const KERNEL_ONLY: &str = "it happens only in the kernel, which you may not watch";

pub(super) struct Opener<'a> {
    run: &'a Run,
    selection: &'a Selection,
    settings: &'a Settings,
    cpus: Vec<u32>,
    counters: Counters,
    first_denial: Option<Error>,
}

/// One thread or CPU, while its events are opened.
struct CounterTarget<'a> {
    subject: &'a Subject,
    cpu: Option<u32>,
    part: Part,
    timer: Option<usize>,
    /// The counters from here on are this target's.
    first_counter: usize,
}

impl<'a> Opener<'a> {
    pub(super) fn new(
        run: &'a Run,
        selection: &'a Selection,
        settings: &'a Settings,
    ) -> Result<Self, Error> {
        let states = vec![State::AsAsked; selection.events.len()];
        let counters = Counters { states, ..Counters::default() };
        Ok(Self {
            run,
            selection,
            settings,
            cpus: run.target().online_cpus()?,
            counters,
            first_denial: None,
        })
    }

    pub(super) fn open_all(mut self, subjects: &[Subject]) -> Result<Counters, Error> {
        subjects.iter().try_for_each(|subject| self.open_subject(subject))?;
        let uncore = self.selection.events.iter().filter(|event| event.scope == Scope::PmuWide);
        let cpus = uncore.flat_map(|event| &event.counters).flat_map(|c| c.cpus.iter().flatten());
        for &cpu in cpus.collect::<BTreeSet<_>>() {
            self.open_target(&Subject::Everything, Some(cpu), true)?;
        }
        self.settle()?;
        if let (true, [Subject::Thread(command)]) = (self.splits_command(), subjects) {
            let followed = Descendants::follow(*command, &self.counters.open_counters, &self.cpus);
            self.counters.descendants =
                Some(followed.map_err(Error::during("map rings for --per-thread"))?);
        }
        Ok(self.counters)
    }

    /// The counters of one more thread, which lack the events that it cannot have.
    pub(super) fn open_thread(mut self, thread: &Subject) -> Result<Counters, Error> {
        self.open_subject(thread).map(|()| self.counters)
    }

    fn open_subject(&mut self, subject: &Subject) -> Result<(), Error> {
        let by_cpu = !matches!(subject, Subject::Thread(_)) || self.run.target().cpus.is_some();
        if let (Some(anchor), Subject::Thread(_)) = (&self.selection.anchor, subject) {
            // If it fails, so do the probes, which then say why.
            self.counters.anchors.extend(EventFd::open(anchor, subject, None, None));
        }
        if by_cpu || self.settings.split == Split::Cpu {
            for cpu in self.cpus.clone() {
                self.open_target(subject, Some(cpu), false)?;
            }
        } else {
            self.open_target(subject, None, false)?;
        }
        Ok(())
    }

    fn splits_command(&self) -> bool {
        self.settings.split == Split::Thread
            && self.run.target().is_command()
            && !self.settings.no_inherit
    }

    /// Decides what becomes of the events that were not opened as asked.
    fn settle(&mut self) -> Result<(), Error> {
        let Counters { open_counters, states, notices, .. } = &mut self.counters;
        for (index, (event, state)) in self.selection.events.iter().zip(&mut *states).enumerate() {
            if *state == State::UserOnly && event.happens_only_in_the_kernel() {
                *state = State::Refused(KERNEL_ONLY.to_owned());
            } else if *state == State::AsAsked
                && !open_counters.iter().any(|counter| counter.event == index)
            {
                *state = State::Refused(
                    "its PMU serves none of the target's CPUs, or the target has exited".into(),
                );
            }
        }
        let is_refused = |state: &State| matches!(state, State::Refused(_));
        if let Some(denial) = self.first_denial.take().filter(|_| states.iter().all(is_refused)) {
            return Err(denial);
        }
        notices.extend(states.contains(&State::UserOnly).then(|| {
            format!("only user mode is counted; for the kernel too, {}", cure_for_kernel_mode())
        }));
        // A count over some of the threads would pass for the whole.
        open_counters.retain(|counter| !is_refused(&states[counter.event]));
        Ok(())
    }

    fn open_target(
        &mut self,
        subject: &Subject,
        cpu: Option<u32>,
        uncore: bool,
    ) -> Result<(), Error> {
        let part = match (self.settings.split, subject, cpu) {
            (Split::Cpu, _, Some(cpu)) => Part::Cpu(cpu),
            (Split::Thread, Subject::Thread(tid), _) => {
                Part::Thread(*tid, self.run.thread_name(*tid))
            }
            _ => Part::Whole,
        };
        let mut target = CounterTarget {
            subject,
            cpu,
            part,
            timer: None,
            first_counter: self.counters.open_counters.len(),
        };
        for (index, event) in self.selection.events.iter().enumerate() {
            let is_refused = matches!(self.counters.states[index], State::Refused(_));
            if is_refused || (event.scope == Scope::PmuWide) != uncore {
                continue;
            }
            let Err(error) = self.open_event(index, &mut target) else { continue };
            let explained = open_error::explain(event, subject, &error);
            match error.raw_os_error() {
                Some(libc::ESRCH) => {}
                Some(libc::EMFILE | libc::ENFILE) => return Err(explained),
                Some(libc::EINVAL) if event.filter.is_some() => return Err(explained),
                _ => self.refuse(index, explained, &error),
            }
        }
        Ok(())
    }

    fn refuse(&mut self, index: usize, explained: Error, error: &io::Error) {
        let opening = format!("cannot open {}: ", self.selection.events[index].description.name);
        self.counters.states[index] =
            State::Refused(explained.to_string().replacen(&opening, "", 1));
        if is_denial(error) || error.raw_os_error() == Some(libc::ENOSYS) {
            self.first_denial.get_or_insert(explained);
        }
    }

    fn open_event(&mut self, index: usize, target: &mut CounterTarget<'_>) -> io::Result<()> {
        let event = &self.selection.events[index];
        // The kernel gives an inherited counter a ring only if it is bound to one CPU.
        let cpus = match target.cpu {
            None if self.splits_command() => self.cpus.iter().copied().map(Some).collect(),
            cpu => vec![cpu],
        };
        let mut fds = Vec::new();
        for cpu in cpus {
            for counter in event.counters.iter().filter(|c| cpu.is_none_or(|cpu| c.covers(cpu))) {
                let leader = self.leader(event, target, fds.len());
                let (fd, state) =
                    self.open_counter(event, counter.attr, target.subject, cpu, leader)?;
                self.counters.states[index] = state;
                fds.push(fd);
            }
        }
        let possible = self.possible_time(event, target)?;
        let counter = |fds| OpenCounter {
            event: index,
            part: target.part.clone(),
            fds,
            possible,
            last: Reading::default(),
        };
        match target.cpu {
            // On one CPU, several counters are instances of an uncore PMU, which run side by side.
            Some(_) => {
                self.counters.open_counters.extend(fds.into_iter().map(|fd| counter(vec![fd])))
            }
            None => self.counters.open_counters.push(counter(fds)),
        }
        Ok(())
    }

    /// The descriptor that leads the event's group here. `position` tells the event's counters
    /// apart, so that each joins the leader on its own PMU.
    fn leader(
        &self,
        event: &ResolvedEvent,
        target: &CounterTarget<'_>,
        position: usize,
    ) -> Option<&EventFd> {
        let group = Some(event.description.group).filter(|&group| group != 0)?;
        let open_counters = &self.counters.open_counters[target.first_counter..];
        let is_member = |counter: &&OpenCounter| {
            self.selection.events[counter.event].description.group == group
        };
        let leading = open_counters.iter().find(is_member)?.event;
        let leaders = open_counters
            .iter()
            .filter(|counter| counter.event == leading)
            .flat_map(|counter| &counter.fds);
        leaders.take(position + 1).last().map(|leader| &leader.fd)
    }

    fn open_counter(
        &self,
        event: &ResolvedEvent,
        attr: perf_event_attr,
        subject: &Subject,
        cpu: Option<u32>,
        leader: Option<&EventFd>,
    ) -> io::Result<(CounterFd, State)> {
        let (attr, is_manual) = self.for_counting(attr, subject, leader.is_none());
        let open = |attr: &perf_event_attr| EventFd::open(attr, subject, cpu, leader);
        let (fd, is_user_only) =
            if event.modes_given { (open(&attr)?, false) } else { open_or_user_mode(attr, open)? };
        let state = if is_user_only { State::UserOnly } else { State::AsAsked };
        event.filter.iter().try_for_each(|filter| fd.set_filter(filter))?;
        Ok((CounterFd { fd, is_manual }, state))
    }

    /// Also says whether we have to enable it: `exec` starts a command's, and a leader its members.
    fn for_counting(
        &self,
        mut attr: perf_event_attr,
        subject: &Subject,
        leads: bool,
    ) -> (perf_event_attr, bool) {
        let is_thread = matches!(subject, Subject::Thread(_));
        let on_exec =
            leads && is_thread && self.run.target().is_command() && self.settings.delay.is_none();
        attr.read_format =
            (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING).into();
        attr.sample_type = 0;
        attr.set_precise_ip(0);
        attr.set_inherit((is_thread && !self.settings.no_inherit).into());
        attr.set_inherit_stat(self.splits_command().into());
        attr.set_disabled(leads.into());
        attr.set_enable_on_exec(on_exec.into());
        (attr, leads && !on_exec)
    }

    fn possible_time(
        &mut self,
        event: &ResolvedEvent,
        target: &mut CounterTarget<'_>,
    ) -> io::Result<PossibleTime> {
        let group = event.description.group;
        let mut together = self
            .selection
            .events
            .iter()
            .filter(|other| group != 0 && other.description.group == group);
        if !needs_hardware(event) && !together.any(needs_hardware) {
            return Ok(PossibleTime::Running);
        }
        if !matches!((target.subject, target.cpu), (Subject::Thread(_), Some(_))) {
            return Ok(PossibleTime::Enabled);
        }
        if target.timer.is_none() {
            let (attr, is_manual) = self.for_counting(dummy(), target.subject, true);
            let fd = EventFd::open(&attr, target.subject, target.cpu, None)?;
            target.timer = Some(self.counters.timers.len());
            self.counters.timers.push(CounterFd { fd, is_manual });
        }
        Ok(target.timer.map_or(PossibleTime::Enabled, PossibleTime::Timer))
    }
}

fn needs_hardware(event: &ResolvedEvent) -> bool {
    let unlimited = [abi::PERF_TYPE_SOFTWARE, abi::PERF_TYPE_TRACEPOINT, abi::PERF_TYPE_BREAKPOINT];
    event.counters.iter().any(|counter| !unlimited.contains(&counter.attr.type_))
}
