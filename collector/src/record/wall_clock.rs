//! Notices when the time of day jumps against the recording's clock: after a suspend, or when it is
//! set.

use std::time::SystemTime;

use perfpipe_formats::Header;
use perfpipe_formats::raw::ClockStep;

use crate::Clock;

/// A smaller difference is no step, and may only be the time between the two readings.
const LEAST_STEP_NS: u64 = 100_000_000;

pub(super) struct WallClock {
    clock: Clock,
    last: ClockStep,
}

pub(super) fn wall_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

impl WallClock {
    pub(super) fn new(header: &Header, clock: Clock) -> Self {
        Self { clock, last: ClockStep { time_ns: header.start_ns, wall_ns: header.wall_start_ns } }
    }

    /// The two clocks now, if they have moved apart since the last step.
    pub(super) fn step(&mut self) -> Option<ClockStep> {
        let now = ClockStep { time_ns: self.clock.now_ns(), wall_ns: wall_ns() };
        let is_precise = self.clock.now_ns() - now.time_ns < LEAST_STEP_NS / 10;
        let expected_ns = self.last.wall_ns + (now.time_ns - self.last.time_ns);
        (is_precise && now.wall_ns.abs_diff(expected_ns) >= LEAST_STEP_NS).then(|| {
            self.last = now;
            now
        })
    }
}
