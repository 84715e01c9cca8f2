//! Sizes and maps the rings of each CPU.
//!
//! Samples go to a large ring that wakes its reader when it is a quarter full. Records about
//! processes go to a small one that wakes it at once, since a mapped file can be caught only while
//! its process lives. Context switches and wake-ups have a third, where stacks cannot crowd them out.

use std::io;

use perfpipe_formats::{CallGraph, Event};
use rustix::process::{Resource, getrlimit};

use super::attrs::Common;
use crate::events::ResolvedEvent;
use crate::record::pipeline::RingKind;
use crate::sys::perf::EventFd;
use crate::sys::ring::Ring;
use crate::target::Subject;

const SMALL_RING_BYTES: usize = 512 << 10;
const LEAST_SAMPLE_BYTES: usize = 512 << 10;
const MOST_SAMPLE_BYTES: usize = 16 << 20;
/// What the sample rings of all CPUs take by default, up to 512 CPUs.
const TOTAL_SAMPLE_BYTES: usize = 256 << 20;
/// A ring holds what its CPU samples in this fraction of a second.
const RINGS_A_SECOND: u64 = 10;
/// The assumed rate of an event with a fixed period.
const UNKNOWN_RATE: u64 = 1_000_000;

/// The data bytes of each CPU's rings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RingSizes {
    pub(crate) samples: usize,
    /// The size of each of the other rings.
    pub(crate) small: usize,
    pub(crate) has_switches: bool,
}

impl RingSizes {
    /// The largest sample ring that a machine with this many CPUs gets by default.
    pub(crate) fn ceiling(cpus: usize) -> usize {
        let share = TOTAL_SAMPLE_BYTES / cpus.next_power_of_two();
        share.clamp(LEAST_SAMPLE_BYTES, MOST_SAMPLE_BYTES)
    }

    pub(crate) fn wanted(
        events: &[ResolvedEvent],
        cpus: usize,
        given: Option<usize>,
        has_switches: bool,
    ) -> Self {
        let needs = events.iter().map(|event| needed_bytes(&event.description));
        let needed = needs.fold(0, u64::saturating_add) as usize;
        let samples = given.unwrap_or(needed.clamp(LEAST_SAMPLE_BYTES, Self::ceiling(cpus)));
        let samples = samples.max(rustix::param::page_size()).next_power_of_two();
        Self { samples, small: SMALL_RING_BYTES, has_switches }
    }

    /// The next sizes to try when the kernel will not lock this much memory.
    pub(super) fn smaller(self) -> Option<Self> {
        let page = rustix::param::page_size();
        let small_rings = 1 + usize::from(self.has_switches);
        if self.small > (self.samples / 8 / small_rings).max(page) {
            return Some(Self { small: self.small / 2, ..self });
        }
        (self.samples > page).then_some(Self { samples: self.samples / 2, ..self })
    }
}

fn needed_bytes(event: &Event) -> u64 {
    let rate = match (event.frequency, event.period) {
        (0, 0) => 0,
        (0, _) => event.nominal_time_ns().map_or(UNKNOWN_RATE, |ns| 1_000_000_000 / ns.max(1)),
        (frequency, _) => frequency,
    };
    let stack_bytes = u64::from(event.stack_bytes);
    let per_ring = |record: u64| rate.saturating_mul(record) / RINGS_A_SECOND;
    match event.call_graph() {
        // Mostly only changed bytes arrive, but a thread's first copy is whole.
        CallGraph::BpfCopy => per_ring(8 << 10).max(4 * stack_bytes),
        CallGraph::None => per_ring(256 + stack_bytes),
        _ => per_ring(1024 + stack_bytes),
    }
}

/// A mapped ring, and the event to which others redirect their records.
pub(super) struct OwnedRing {
    pub(super) kind: RingKind,
    pub(super) owner: EventFd,
    pub(super) ring: Ring,
}

/// Which step failed.
pub(super) enum RingError {
    Open(io::Error),
    Map(io::Error),
}

/// Maps the rings of one CPU. Of records with equal times, those of an earlier ring come first.
/// `home` must outlive the recording: the ring of a thread that has exited cannot be polled.
pub(super) fn map(
    cpu: u32,
    sizes: RingSizes,
    home: &Subject,
    common: Common,
) -> Result<Vec<OwnedRing>, RingError> {
    let map = |(kind, bytes, watermark)| {
        let attr = common.ring_owner(watermark);
        let owner = EventFd::open(&attr, home, Some(cpu), None).map_err(RingError::Open)?;
        Ok(OwnedRing { kind, ring: Ring::map(&owner, bytes).map_err(RingError::Map)?, owner })
    };
    let always = [
        (RingKind::SideBand, sizes.small, 1),
        (RingKind::Samples, sizes.samples, sizes.samples / 4),
    ];
    let switches = sizes.has_switches.then_some((RingKind::Switches, sizes.small, sizes.small / 4));
    always.into_iter().chain(switches).map(map).collect()
}

pub(super) fn memlock_cure() -> String {
    let limit = getrlimit(Resource::Memlock).current;
    let limit = limit.map_or("unlimited".to_owned(), |bytes| (bytes >> 10).to_string());
    format!("raise `ulimit -l` (it is {limit}) or kernel.perf_event_mlock_kb")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ring_memory_is_bounded_on_large_machines() {
        let mut events = crate::events::Selection::cpu_clock().events;
        events[0].description.period = 10_000;
        for cpus in [1, 2, 24, 96, 128, 512] {
            let sizes = RingSizes::wanted(&events, cpus, None, false);
            assert!(sizes.samples * cpus <= TOTAL_SAMPLE_BYTES, "{cpus} CPUs: {sizes:?}");
        }
        assert_eq!(RingSizes::wanted(&events, 128, None, false).samples, 2 << 20);
    }
}
