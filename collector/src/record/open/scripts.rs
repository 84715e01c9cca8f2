//! Decides what reads the frames of interpreters: BPF, a tracer under `--pause`, or nothing.

use perf_event_open_sys::bindings::{PERF_TYPE_TRACEPOINT, perf_event_attr};
use perfpipe_formats::{CallGraph, EventKind};

use super::OpenEvents;
use super::plan::is_clock;
use crate::StackMethod;
use crate::capture::Capture;
use crate::events::{ResolvedEvent, Role};
use crate::record::Settings;
use crate::record::host::REGISTERS;
use crate::runtimes::{Follower, PausedEvent, PausedSamples, Pauser, Scripts, TraceEvent};

/// The event as a tracepoint or a probe, if it needs a program of its own to follow recipes.
pub(super) fn trace_event(event: &ResolvedEvent) -> Option<TraceEvent> {
    let attr = event.counters.first()?.attr;
    let is_needed = attr.type_ == PERF_TYPE_TRACEPOINT
        && event.description.call_graph() == CallGraph::KernelCopy
        && !Capture::serves(event);
    let is_probe = event.description.kind() != EventKind::Tracepoint;
    is_needed.then_some(TraceEvent { id: attr.config, is_probe })
}

fn paused_events(index: usize, event: &ResolvedEvent) -> impl Iterator<Item = PausedEvent> {
    let description = &event.description;
    let can_pause = description.call_graph() == CallGraph::KernelCopy
        && matches!(description.kind(), EventKind::Counter | EventKind::Breakpoint)
        && event.role == Role::Sampled
        && !(description.excludes_user || description.estimates_data_address)
        && !event.happens_only_in_the_kernel();
    let period = description.nominal_time_ns().filter(|_| is_clock(description));
    event.counters.iter().filter(move |_| can_pause).map(move |counter| {
        let mut attr = perf_event_attr { sample_type: 0, read_format: 0, ..counter.attr };
        attr.set_freq((description.frequency > 0).into());
        attr.__bindgen_anon_1.sample_period = description.frequency.max(description.period);
        attr.set_exclude_kernel(1);
        attr.set_exclude_hv(1);
        attr.set_precise_ip(0);
        PausedEvent { index: index as u32, attr, period: period.unwrap_or(description.period) }
    })
}

impl OpenEvents {
    pub(crate) fn scripts(&self) -> Scripts {
        self.opener.scripts.clone()
    }

    /// Starts whatever can follow recipes. With `--pause`, gives the samples that it takes.
    pub(crate) fn follow_recipes(&mut self, settings: &Settings) -> Option<PausedSamples> {
        let scripts = self.scripts();
        if let Some(kernel) = self.opener.bpf.as_mut().and_then(|bpf| bpf.recipes.take()) {
            scripts.follow_with(Follower::Kernel(kernel));
            return None;
        }
        let events = self.events().iter().enumerate();
        let events: Vec<_> = events.flat_map(|(index, it)| paused_events(index, it)).collect();
        let can_pause =
            !events.is_empty() && !self.target.is_cpu_wide() && self.target.cpus.is_none();
        if can_pause && settings.pause {
            let registers = (REGISTERS.all, [REGISTERS.sp, REGISTERS.ip]);
            let only_threads =
                if self.target.tids.is_empty() { vec![] } else { self.target.threads() };
            let (pauser, samples) = Pauser::new(events, registers, only_threads, settings.clock);
            scripts.follow_with(Follower::Pause(pauser));
            return Some(samples);
        }
        let is_auto = |it: &ResolvedEvent| {
            matches!(it.stacks.or(settings.stacks), None | Some(StackMethod::Auto))
        };
        let with_stacks =
            self.events().iter().filter(|it| it.description.call_graph() != CallGraph::None);
        let cause = with_stacks.map(is_auto).max().map(|is_auto| match (is_auto, can_pause) {
            (false, _) => "its own need --call-graph auto",
            (true, true) => "without BPF its own need --pause, which stops a thread at each sample",
            (true, false) => "its own need BPF with this target and these events",
        });
        scripts.follow_with(Follower::Nothing(cause.map(str::to_owned)));
        None
    }
}
