//! Follows CPUs that go offline and come online.
//!
//! A thread's events wait for a CPU to return, but those of a whole CPU stop for good. That shows
//! in their clocks, even if the CPU is back by the time that anyone looks.

use perfpipe_formats::Lost;

use super::Opened;
use crate::Error;
use crate::record::flow::{Lane, Tap};
use crate::target::cpus;

impl Opened {
    /// Closes what has stopped, and gives its last losses.
    pub(crate) fn close_dead_cpus(&mut self) -> Vec<Lost> {
        let mut losses = Vec::new();
        if !self.target.is_cpu_wide() {
            return losses;
        }
        for mut station in self.stations.extract_if(.., |station| !station.has_pulse()) {
            losses.extend(station.new_losses(true, &self.opener.events));
            self.totals.add(&station, &self.opener.events, true);
            let cpu = station.cpu;
            self.opener.notices.push(format!("CPU {cpu} went offline during the recording"));
        }
        losses
    }

    /// Resumes on the CPUs that have come online, and hands over any new rings.
    pub(crate) fn open_new_cpus(&mut self) -> Result<Vec<(Tap, Lane)>, Error> {
        if !self.target.is_cpu_wide() {
            self.renew_outlets();
            return Ok(Vec::new());
        }
        let known = self.stations.len();
        for cpu in cpus::online().map_err(Error::during("list the CPUs"))? {
            if self.stations.iter().any(|station| station.cpu == cpu) {
                continue;
            }
            // It may be on its way offline again; the next look tells.
            let Ok(station) = self.map_pair(cpu) else { continue };
            let mut stations = [station];
            if self.populate(&mut stations).is_ok() && stations[0].enable().is_ok() {
                self.stations.extend(stations);
                self.opener.notices.push(format!("CPU {cpu} came online during the recording"));
            }
        }
        self.connect_from(known)
    }

    fn renew_outlets(&mut self) {
        if self.opener.capture.is_none() {
            return;
        }
        for station in &mut self.stations {
            let cpu = station.cpu;
            // Opening fails for as long as the CPU is offline.
            if self.target.watches_cpu(cpu)
                && (station.outlet().is_none() || !station.has_pulse())
                && self.opener.open_outlet(station).is_ok()
            {
                self.opener.notices.push(format!("CPU {cpu} came online during the recording"));
            }
        }
    }
}
