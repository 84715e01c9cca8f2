//! Turns perf's event syntax into what the kernel needs to open each event.

mod breakpoint;
mod counters;
mod error;
mod filter;
mod generic;
mod list;
mod modifiers;
mod pmu;
mod presets;
pub mod probe;
mod resolved;
mod resolver;
mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod tracefs;
mod trial;
mod vendor;

pub use error::Error;
pub(crate) use generic::Generic;
pub use list::{Listed, Listing};
use perf_event_open_sys::bindings::perf_event_attr;
pub(crate) use resolved::{Counter, Rate, ResolvedEvent, Role, Scope, UserState};
pub use resolver::{Resolver, SearchPaths};

/// The events of one run. Its probes exist until it is dropped, so close the events first.
#[derive(Default)]
pub struct Selection {
    /// In the header's order.
    pub(crate) events: Vec<ResolvedEvent>,
    /// The fallbacks that were taken, one line each.
    pub notices: Vec<String>,
    /// What keeps uprobes in a thread and its descendants: open it on each thread of the target,
    /// for all CPUs, before the events. It is never enabled.
    pub(crate) anchor: Option<perf_event_attr>,
    _probes: probe::Probes,
}

#[cfg(test)]
impl Selection {
    /// The software clock alone.
    pub(crate) fn cpu_clock() -> Self {
        Self { events: vec![counters::portable("cpu-clock")], ..Self::default() }
    }
}
