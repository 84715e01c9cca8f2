//! What a recording samples of its target's time.

use perfpipe_formats::Event;

/// The event that samples CPU time.
#[derive(Clone, Copy)]
pub(crate) struct SampledClock {
    pub(crate) event: u32,
    pub(crate) period_ns: u64,
    pub(crate) counts_cycles: bool,
    /// Each thread has a copy of it, and not each CPU.
    pub(crate) is_inherited: bool,
    pub(crate) misses_kernel: bool,
}

impl SampledClock {
    pub(crate) fn new(index: usize, event: &Event, is_inherited: bool) -> Option<Self> {
        Some(Self {
            event: index as u32,
            period_ns: event.nominal_time_ns()?.max(1),
            counts_cycles: event.unit == Event::CYCLES,
            is_inherited,
            misses_kernel: event.excludes_kernel,
        })
    }
}

/// The events that stand for the target's time.
#[derive(Clone, Copy)]
pub(crate) struct Coverage {
    pub(crate) clock: Option<SampledClock>,
    /// The event of waits, under `--off-cpu`.
    pub(crate) off_cpu: Option<u32>,
    /// Every fork in the side band is the target's.
    pub(crate) sees_only_target: bool,
}

impl Coverage {
    pub(crate) fn has_inherited_clock(self) -> bool {
        self.clock.is_some_and(|clock| clock.is_inherited)
    }
}
