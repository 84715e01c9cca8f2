//! The clock that stamps the kernel's records, as read from user space.

use std::sync::OnceLock;

use rustix::time::{ClockId, clock_gettime};

/// The clocks that never step back, which ordering records depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// `CLOCK_MONOTONIC`, which jitdump files use too.
    #[default]
    Monotonic,
    /// `CLOCK_MONOTONIC_RAW`, whose rate NTP does not adjust.
    MonotonicRaw,
    /// `CLOCK_BOOTTIME`, which runs on during suspend.
    Boottime,
}

impl Clock {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Monotonic => "monotonic",
            Self::MonotonicRaw => "monotonic_raw",
            Self::Boottime => "boottime",
        }
    }

    pub(crate) fn id(self) -> ClockId {
        match self {
            Self::Monotonic => ClockId::Monotonic,
            Self::MonotonicRaw => ClockId::MonotonicRaw,
            Self::Boottime => ClockId::Boottime,
        }
    }

    /// A time namespace shifts what this process reads, but not the kernel's records.
    pub(crate) fn now_ns(self) -> u64 {
        static SHIFTS: OnceLock<[i64; 2]> = OnceLock::new();
        let shifts = SHIFTS.get_or_init(|| {
            let text = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
            ["monotonic", "boottime"].map(|clock| shift_ns(&text, clock).unwrap_or(0))
        });
        let now = clock_gettime(self.id());
        (now.tv_sec * 1_000_000_000 + now.tv_nsec - shifts[usize::from(self == Self::Boottime)])
            as u64
    }
}

fn shift_ns(offsets: &str, clock: &str) -> Option<i64> {
    let mut words = offsets.lines().find_map(|line| line.strip_prefix(clock))?.split_whitespace();
    let mut number = || words.next()?.parse::<i64>().ok();
    Some(number()? * 1_000_000_000 + number()?)
}
