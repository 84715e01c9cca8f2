//! Says what the open events see of the target, for the header and for finding gaps.

use perfpipe_formats::{Event, EventKind};

use super::OpenEvents;
use super::opener::Opener;
use crate::events::{Role, Scope};
use crate::record::gaps::{Coverage, SampledClock};
use crate::target::Target;

impl Opener {
    fn description(&self, index: usize) -> Event {
        let (event, findings) = (&self.events[index], &self.findings[index]);
        let attr = event.counters.first().map(|counter| counter.attr).unwrap_or_default();
        Event {
            excludes_kernel: attr.exclude_kernel() == 1 || findings.is_absent,
            excludes_user: attr.exclude_user() == 1,
            precision: attr.precise_ip() as u32,
            ..event.description.clone()
        }
    }

    /// The first event that samples CPU time, unless the user has asked it for only a part of that.
    pub(super) fn clock(&self, target: &Target) -> Option<SampledClock> {
        let index = self.events.iter().position(|event| event.description.is_cpu_clock())?;
        let event = &self.events[index];
        let is_inherited = !target.is_cpu_wide() && !self.findings[index].is_filtered;
        let is_whole =
            !event.modes_given && (event.role, event.scope) == (Role::Sampled, Scope::Target);
        SampledClock::new(index, &self.description(index), is_inherited).filter(|_| is_whole)
    }
}

impl OpenEvents {
    /// The index of the off-CPU event, if there is one.
    pub(crate) fn off_cpu_event(&self) -> Option<usize> {
        self.events().iter().position(|event| event.description.kind() == EventKind::OffCpu)
    }

    /// What gaps are measured against, if the recording can have any.
    pub(crate) fn coverage(&self) -> Option<Coverage> {
        let coverage = Coverage {
            clock: self.opener.clock(&self.target),
            off_cpu: self.off_cpu_event().map(|index| index as u32),
            sees_only_target: !self.target.is_cpu_wide() && self.target.tids.is_empty(),
        };
        (coverage.off_cpu.is_some() || coverage.has_inherited_clock()).then_some(coverage)
    }

    /// The header's events, as they were opened.
    pub(crate) fn descriptions(&self) -> Vec<Event> {
        let mut events: Vec<_> =
            (0..self.events().len()).map(|index| self.opener.description(index)).collect();
        let Some(coverage) = self.coverage() else { return events };
        if let Some(clock) = coverage.clock {
            events[clock.event as usize].reports_gaps = true;
        }
        if let Some(off_cpu) = coverage.off_cpu.map(|index| &mut events[index as usize]) {
            off_cpu.reports_gaps = true;
            off_cpu.lacks_wakeups =
                !self.opener.bpf.as_ref().is_some_and(|it| it.reports_wakeups());
        }
        events
    }

    /// For each event, whether it is open on whole CPUs with BPF to pick the target's samples.
    pub(crate) fn filtered_events(&self) -> Vec<bool> {
        self.opener.findings.iter().map(|findings| findings.is_filtered).collect()
    }

    /// The CPU time of a target of threads so far, if an event samples it.
    pub(crate) fn target_cpu_ns(&self) -> u64 {
        self.opener.cpu_timers.total_ns()
    }
}
