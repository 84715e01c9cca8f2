//! Settles how each event is sampled, from its own terms, the flags and the defaults.

use perf_event_open_sys::bindings as abi;
use perfpipe_formats::{CallGraph, Event, EventKind};

use crate::events::{Counter, Rate, ResolvedEvent, Role, UserState};
use crate::privilege::setting;
use crate::record::Settings;
use crate::record::host::ARCH;
use crate::target::Target;
use crate::{Error, StackMethod};

/// Primes, so that samples do not keep step with a program's own timers.
const DEFAULT_HZ: u64 = 999;
const DEFAULT_HZ_FOR_ALL: u64 = 99;
/// The kernel takes no shorter period for a clock, though its samples claim to.
const SHORTEST_CLOCK_PERIOD_NS: u64 = 10_000;

pub(super) const KERNEL_COPY_BYTES: u32 = 65_528;
/// Enough for `psym` to find the return address of a function that has no frame.
const STACK_TOP_BYTES: u32 = 64;

/// The event whose samples are the stacks of threads that leave a CPU.
pub(crate) fn off_cpu_event() -> ResolvedEvent {
    let switches =
        Counter::new(abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CONTEXT_SWITCHES.into());
    let mut event =
        ResolvedEvent::new("off-cpu", EventKind::OffCpu, Event::NANOSECONDS, vec![switches]);
    event.always_every_hit = true;
    event
}

/// Fills in the rate and the kind of stacks in the event's description.
pub(super) fn settle(
    event: &mut ResolvedEvent,
    settings: &Settings,
    target: &Target,
    notices: &mut Vec<String>,
) -> Result<(), Error> {
    if event.role == Role::ReadOnly {
        return Ok(());
    }
    match within_limits(rate(event, settings, target), &event.description, notices) {
        Rate::Period(period) => event.description.period = period,
        Rate::Frequency(frequency) => event.description.frequency = frequency,
    }
    let call_graph = call_graph(event, settings)?;
    event.description.set_call_graph(call_graph);
    if call_graph != CallGraph::None {
        event.description.chain_limit = setting("max_stack").unwrap_or(0) as u32;
    }
    let wanted = event.stack_bytes.or(settings.stack_bytes);
    event.description.stack_bytes = match call_graph {
        CallGraph::KernelCopy => wanted.unwrap_or(u32::MAX).min(KERNEL_COPY_BYTES),
        CallGraph::FramePointers => STACK_TOP_BYTES,
        _ if event.user_state == UserState::RegistersAndStackTop => STACK_TOP_BYTES,
        _ => 0,
    }
    .next_multiple_of(8);
    Ok(())
}

fn rate(event: &ResolvedEvent, settings: &Settings, target: &Target) -> Rate {
    let flags = settings.period.map(Rate::Period).or(settings.frequency.map(Rate::Frequency));
    match event.rate.or(flags) {
        _ if event.always_every_hit => Rate::Period(1),
        Some(rate) => rate,
        None if event.records_every_hit => Rate::Period(1),
        None if target.all && target.cgroups.is_empty() => Rate::Frequency(DEFAULT_HZ_FOR_ALL),
        None => Rate::Frequency(DEFAULT_HZ),
    }
}

/// Whether a timer takes the event's samples.
pub(super) fn is_clock(event: &Event) -> bool {
    event.unit == Event::NANOSECONDS && event.kind() == EventKind::Counter
}

fn within_limits(rate: Rate, event: &Event, notices: &mut Vec<String>) -> Rate {
    let highest = setting("max_sample_rate").map_or(u64::MAX, |rate| rate as u64);
    match rate {
        Rate::Frequency(frequency) if frequency > highest => {
            notices.push(format!(
                "sampling at {highest} Hz, the most that kernel.perf_event_max_sample_rate allows"
            ));
            Rate::Frequency(highest)
        }
        Rate::Period(period) if is_clock(event) && period < SHORTEST_CLOCK_PERIOD_NS => {
            let (name, shortest) = (&event.name, SHORTEST_CLOCK_PERIOD_NS);
            notices.push(format!("sampling {name} every {shortest} ns, its shortest period"));
            Rate::Period(shortest)
        }
        rate => rate,
    }
}

/// [`StackMethod::Auto`] starts as the kernel's copy, which a capture in BPF may then replace.
fn call_graph(event: &ResolvedEvent, settings: &Settings) -> Result<CallGraph, Error> {
    let call_graph = match event.stacks.or(settings.stacks) {
        None if !event.stacks_by_default => CallGraph::None,
        None | Some(StackMethod::Auto) if ARCH.is_none() => CallGraph::FramePointers,
        None | Some(StackMethod::Auto | StackMethod::Dwarf) => CallGraph::KernelCopy,
        Some(StackMethod::Lbr) if event.description.kind() == EventKind::OffCpu => {
            CallGraph::KernelCopy
        }
        Some(StackMethod::Lbr) => CallGraph::Lbr,
        Some(StackMethod::FramePointers) => CallGraph::FramePointers,
        Some(StackMethod::None) => CallGraph::None,
    };
    let is_in_software = event.description.kind() != EventKind::Counter || event.is_software();
    if call_graph == CallGraph::Lbr && is_in_software {
        return Err(lbr_refusal(event, "it is not a hardware counter"));
    }
    Ok(call_graph)
}

pub(super) fn lbr_refusal(event: &ResolvedEvent, cause: &str) -> Error {
    Error::Refused(format!(
        "--call-graph lbr cannot work for {}: {cause}. It needs the counters of an Intel processor, \
         which most virtual machines lack; the default, --call-graph auto, works everywhere",
        event.description.name
    ))
}
