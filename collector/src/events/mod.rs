//! Turns perf's event syntax into what the kernel needs to open each event.

mod resolved;

use perf_event_open_sys::bindings as abi;
use perfpipe_formats::{Event, EventKind};
pub use resolved::ResolvedEvent;
pub(crate) use resolved::{Counter, Rate, Role, Scope, UserState};

/// The events of one run. Its probes exist until it is dropped, so close the events first.
#[derive(Default)]
pub struct Selection {
    /// In the header's order.
    pub events: Vec<ResolvedEvent>,
    /// The fallbacks that were taken, one line each.
    pub notices: Vec<String>,
}

impl Selection {
    /// The software clock alone.
    pub fn cpu_clock() -> Self {
        let clock = Counter::new(abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CPU_CLOCK.into());
        let event =
            ResolvedEvent::new("cpu-clock", EventKind::Counter, Event::NANOSECONDS, vec![clock]);
        Self { events: vec![event], ..Self::default() }
    }
}
