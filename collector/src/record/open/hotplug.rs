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
            self.per_cpu.extract_if(.., |cpu_events| !cpu_events.clock_has_advanced())
        {
            losses.extend(cpu_events.new_losses(true, &self.opener.events));
            self.totals.add(&cpu_events, &self.opener.events, true);
            let cpu = cpu_events.cpu;
            self.opener.notices.push(format!("CPU {cpu} went offline during the recording"));
        }
        losses
    }

    /// Resumes on the CPUs that have come online, and hands over any new rings.
    pub(crate) fn open_new_cpus(&mut self) -> Result<Vec<(RingReader, RingQueue)>, Error> {
        if !self.target.is_cpu_wide() {
            self.renew_bpf_outputs();
            return Ok(Vec::new());
        }
        let known = self.per_cpu.len();
        for cpu in cpus::online().map_err(Error::during("list the CPUs"))? {
            if self.per_cpu.iter().any(|cpu_events| cpu_events.cpu == cpu) {
                continue;
            }
            // It may be on its way offline again; the next look tells.
            let Ok(cpu_events) = self.map_pair(cpu) else { continue };
            let mut per_cpu = [cpu_events];
            if self.populate(&mut per_cpu).is_ok() && per_cpu[0].enable().is_ok() {
                self.per_cpu.extend(per_cpu);
                self.opener.notices.push(format!("CPU {cpu} came online during the recording"));
            }
        }
        self.connect_from(known)
    }

    fn renew_bpf_outputs(&mut self) {
        if self.opener.capture.is_none() {
            return;
        }
        for cpu_events in &mut self.per_cpu {
            let cpu = cpu_events.cpu;
            // Opening fails for as long as the CPU is offline.
            if self.target.watches_cpu(cpu)
                && (cpu_events.bpf_output().is_none() || !cpu_events.clock_has_advanced())
                && self.opener.open_bpf_output(cpu_events).is_ok()
            {
                self.opener.notices.push(format!("CPU {cpu} came online during the recording"));
            }
        }
    }
}
