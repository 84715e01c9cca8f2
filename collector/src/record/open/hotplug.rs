//! Follows CPUs that go offline and come online.
//!
//! A thread's events wait for a CPU to return, but those of a whole CPU stop for good. That shows
//! in their clocks, even if the CPU is back by the time that anyone looks.

use perfpipe_formats::Lost;

use super::OpenEvents;
use crate::Error;
use crate::record::pipeline::{RingQueue, RingReader};
use crate::target::cpus;

impl OpenEvents {
    /// Closes what has stopped, and gives its last losses.
    pub(crate) fn close_dead_cpus(&mut self) -> Vec<Lost> {
        let mut losses = Vec::new();
        if !self.target.is_cpu_wide() {
            return losses;
        }
        for mut cpu_events in
            self.per_cpu.extract_if(.., |cpu_events| !cpu_events.clock_has_advanced(true))
        {
            losses.extend(cpu_events.new_losses(true, &self.opener.events));
            self.totals.add(&cpu_events, |_| true);
            let cpu = cpu_events.cpu;
            self.opener.notices.push(format!("CPU {cpu} went offline during the recording"));
        }
        losses
    }

    /// Resumes on the CPUs that have come online, and hands over any new rings.
    pub(crate) fn open_new_cpus(&mut self) -> Result<Vec<(RingReader, RingQueue)>, Error> {
        if !self.target.is_cpu_wide() {
            self.renew_whole_cpus();
            return Ok(Vec::new());
        }
        let known = self.per_cpu.len();
        for cpu in cpus::online().map_err(Error::during("list the CPUs"))? {
            if self.per_cpu.iter().any(|cpu_events| cpu_events.cpu == cpu) {
                continue;
            }
            // It may be on its way offline again; the next look tells.
            let Ok(cpu_events) = self.map_cpu(cpu) else { continue };
            let mut per_cpu = [cpu_events];
            if self.populate(&mut per_cpu).is_ok() && per_cpu[0].enable_from(0).is_ok() {
                self.per_cpu.extend(per_cpu);
                self.opener.notices.push(format!("CPU {cpu} came online during the recording"));
            }
        }
        self.connect_from(known)
    }

    /// Reopens what a target of threads has on whole CPUs, in the rings that it has already.
    fn renew_whole_cpus(&mut self) {
        if !self.opener.uses_whole_cpus() {
            return;
        }
        let online = cpus::online().unwrap_or_default();
        for cpu_events in &mut self.per_cpu {
            let (cpu, known) = (cpu_events.cpu, cpu_events.descriptors.len());
            if online.contains(&cpu)
                && !cpu_events.clock_has_advanced(false)
                && self.opener.open_on_cpu(cpu_events, self.target.watches_cpu(cpu)).is_ok()
                && cpu_events.descriptors.len() > known
                && cpu_events.enable_from(known).is_ok()
            {
                self.opener.notices.push(format!("CPU {cpu} came online during the recording"));
            }
        }
    }
}
