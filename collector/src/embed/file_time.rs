//! Relates the times of records to the times that files carry.

use rustix::time::{ClockId, clock_gettime};

use crate::Clock;

pub(super) const SECOND: u64 = 1_000_000_000;
/// The times of files and the start of a process are both known only to a tick.
pub(super) const TICK_NS: u64 = 20_000_000;

/// A `timespec` in nanoseconds, with everything before 1970 as 0.
pub(super) fn nanoseconds(seconds: i64, fraction: i64) -> u64 {
    (seconds.max(0) as u64).saturating_mul(SECOND).saturating_add(fraction as u64)
}

fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    nanoseconds(time.tv_sec, time.tv_nsec)
}

/// The wall-clock time of a record. One without a time describes the present.
pub(super) fn wall_ns(clock: Clock, record_ns: u64) -> u64 {
    let age = if record_ns == 0 { 0 } else { clock.now_ns().saturating_sub(record_ns) };
    read(ClockId::Realtime).saturating_sub(age)
}

/// The wall-clock time of a moment that `/proc` gives in ticks since boot.
pub(super) fn wall_ns_of_ticks(ticks: u64) -> u64 {
    let since_boot = ticks.saturating_mul(SECOND / rustix::param::clock_ticks_per_second());
    read(ClockId::Realtime).saturating_sub(read(ClockId::Boottime).saturating_sub(since_boot))
}
