//! Keeps a second, faster copy of an inherited clock, which takes over while threads are short.
//!
//! An inherited clock never samples a thread that lives for less than its period. Changing the
//! period would not do: threads keep the one that they were started with. Enabling and disabling
//! reaches them all.

use super::OpenEvents;
use super::cpu_events::{CpuEvents, Descriptor, Purpose, Start};
use super::opener::{Failure, Opener};
use super::plan::is_clock;
use crate::privilege::setting;
use crate::record::Settings;
use crate::record::gaps::{SPEED_UP, SampledClock};
use crate::sys::perf::EventFd;
use crate::target::{Subject, Target};

impl Opener {
    /// The clock that gets a faster copy: a timer of its own, at a rate that the user has left open.
    pub(super) fn clock_to_copy(
        &self,
        settings: &Settings,
        target: &Target,
    ) -> Option<SampledClock> {
        self.clock(target).filter(|clock| {
            let event = &self.events[clock.event as usize];
            let highest = setting("max_sample_rate").map_or(u64::MAX, |rate| rate as u64);
            // The events that stop threads for --pause keep their period.
            clock.is_inherited
                && !settings.pause
                && is_clock(&event.description)
                && event.description.group == 0
                && (event.rate, settings.period, settings.frequency) == (None, None, None)
                && event.description.frequency * SPEED_UP <= highest
        })
    }

    /// The clock itself must be open, so that its settings are final.
    pub(super) fn open_fast_clock(
        &self,
        cpu_events: &mut CpuEvents,
        subject: &Subject,
    ) -> Result<(), Failure> {
        let Some(SampledClock { event: index, .. }) = self.copied_clock else { return Ok(()) };
        let event = &self.events[index as usize];
        let Some(attr) = event.attr_on(cpu_events.cpu) else { return Ok(()) };
        let mut attr = self.common.sampling(event, attr);
        attr.sample_period = event.description.frequency * SPEED_UP;
        attr.set_inherit(1);
        Start::WhenFast.apply(&mut attr);
        let descriptor = |fd| Descriptor::new(fd, Purpose::Event(index), Start::WhenFast);
        EventFd::open(&attr, subject, Some(cpu_events.cpu), None)
            .and_then(|fd| cpu_events.add(descriptor(fd)).map(drop))
            .map_err(|error| self.failure(index as usize, subject, &error))
    }
}

impl OpenEvents {
    /// The clock that [`Self::run_fast_clock`] can replace. Threads with two sets of events keep
    /// the samples of only one descriptor, so they rule that out.
    pub(crate) fn copied_clock(&self) -> Option<SampledClock> {
        self.opener.copied_clock.filter(|_| !self.has_duplicates)
    }

    /// Runs either the clock or its faster copy, in all threads.
    pub(crate) fn run_fast_clock(&self, is_fast: bool) {
        let Some(clock) = self.copied_clock() else { return };
        let descriptors = self.per_cpu.iter().flat_map(|cpu_events| &cpu_events.descriptors);
        for descriptor in descriptors.filter(|it| it.purpose == Purpose::Event(clock.event)) {
            // This fails only for an event that the kernel has stopped already.
            let _ = match (descriptor.start == Start::WhenFast) == is_fast {
                true => descriptor.fd.enable(),
                false => descriptor.fd.disable(),
            };
        }
    }
}
