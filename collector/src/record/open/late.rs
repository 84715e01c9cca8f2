//! Opens the events for processes that join the target during a recording, and closes them again,
//! since there can be any number of such processes.

use perfpipe_formats::Lost;

use super::OpenEvents;
use super::programs::LoadedPrograms;
use crate::Error;
use crate::bpf::missed::Missed;
use crate::bpf::records::MissedThread;
use crate::target::Subject;

impl OpenEvents {
    /// Opens and starts the events of `tid`.
    pub(crate) fn attach_late(&mut self, tid: u32) -> Result<(), Error> {
        let mut per_cpu = std::mem::take(&mut self.per_cpu);
        let known: Vec<_> = per_cpu.iter().map(|cpu_events| cpu_events.descriptors.len()).collect();
        let (timers, anchors) = (self.opener.cpu_timers.count(), self.opener.anchors.len());
        let attached = self.attach(&mut per_cpu, &Subject::Thread(tid));
        self.per_cpu = per_cpu;
        self.late_anchors.extend(self.opener.anchors.drain(anchors..).map(|anchor| (tid, anchor)));
        attached?;
        let mut started = self.opener.cpu_timers.start_late(timers, tid);
        for (cpu_events, first) in self.per_cpu.iter_mut().zip(known) {
            cpu_events.descriptors[first..].iter_mut().for_each(|it| it.late_thread = Some(tid));
            started = started.and(cpu_events.enable_from(first));
        }
        started.map_err(Error::during("start sampling"))
    }

    /// Closes the events of late threads that have `ended`, and gives the losses so far.
    pub(crate) fn close_late(&mut self, ended: &[u32]) -> Vec<Lost> {
        let losses = self.new_losses(false);
        self.per_cpu.iter_mut().for_each(|cpu_events| cpu_events.close_late(ended));
        self.opener.cpu_timers.close_late(ended);
        self.late_anchors.retain(|(tid, _)| !ended.contains(tid));
        losses
    }

    /// Has BPF, if it keeps the set of the target's threads, report those that exit unseen.
    pub(crate) fn report_missed_threads(&mut self) {
        let is_wanted = !self.target.query.is_empty() && self.whole_clock().is_some();
        if let Some(bpf) = self.opener.bpf.as_mut().filter(|bpf| is_wanted && bpf.members.is_some())
        {
            bpf.missed = Missed::new(&bpf.programs, &self.target.query);
        }
    }

    /// Those since the last call.
    pub(crate) fn missed_threads(&self) -> Vec<MissedThread> {
        let take = |bpf: &LoadedPrograms| Some(bpf.missed.as_ref()?.take(&bpf.programs));
        self.opener.bpf.as_ref().and_then(take).unwrap_or_default()
    }

    /// The index of the event that samples all CPU time, if there is one.
    pub(crate) fn whole_clock(&self) -> Option<u32> {
        let clock = self.opener.clock(&self.target).filter(|_| self.target.cpus.is_none());
        clock.map(|clock| clock.event)
    }
}
