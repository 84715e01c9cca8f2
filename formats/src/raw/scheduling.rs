//! The records that account for a thread's time between its samples.

use crate::named;

/// A sleeping or new thread became runnable.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Wakeup {
    /// When.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The thread.
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    /// It has never run.
    #[prost(bool, tag = "3")]
    pub is_new: bool,
    /// What woke it.
    #[prost(enumeration = "named::WakerKind", tag = "4")]
    pub waker_kind: i32,
    /// The waker's process, if it is a thread of the target.
    #[prost(uint32, tag = "5")]
    pub waker_pid: u32,
    /// That thread.
    #[prost(uint32, tag = "6")]
    pub waker_tid: u32,
    /// The name of another task, or of a device.
    #[prost(bytes = "vec", tag = "7")]
    pub waker_name: Vec<u8>,
    /// The base name of the file that the sleeping system call worked on, if it is known.
    #[prost(bytes = "vec", tag = "8")]
    pub file: Vec<u8>,
    /// If a thread of the target left the wake-up to another CPU: how long ago it did so.
    #[prost(uint32, tag = "9")]
    pub delay_ns: u32,
}

/// One CPU's context switches and wake-ups were dropped for a while.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct SwitchesLost {
    /// The start of that window.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// Its end.
    #[prost(uint64, tag = "2")]
    pub until_ns: u64,
}

/// Time of one thread that no sample and no wait stands for.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Gap {
    /// The start of the stretch within which the time lies.
    #[prost(uint64, tag = "1")]
    pub since_ns: u64,
    /// The event that would have covered it.
    #[prost(uint32, tag = "2")]
    pub event: u32,
    /// The process, or 0 if it is not known.
    #[prost(uint32, tag = "3")]
    pub pid: u32,
    /// The thread, likewise.
    #[prost(uint32, tag = "4")]
    pub tid: u32,
    /// How much time it is.
    #[prost(uint64, tag = "5")]
    pub length_ns: u64,
    /// Why it has no sample.
    #[prost(enumeration = "named::Gap", tag = "6")]
    pub cause: i32,
    /// Empty if the thread still has the name that it had in that time.
    #[prost(bytes = "vec", tag = "7")]
    pub name: Vec<u8>,
    /// With `name`, the name of its process.
    #[prost(bytes = "vec", tag = "8")]
    pub process_name: Vec<u8>,
}

/// The time of day has jumped against the stream's clock, as after a suspend.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct ClockStep {
    /// When that was noticed.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The same moment in nanoseconds since 1970, UTC.
    #[prost(uint64, tag = "2")]
    pub wall_ns: u64,
}

/// Measures the time in which some CPU's context switches were lost, and so no thread's state is
/// known. The difference between two totals is how much of an interval lies in such windows.
#[derive(Clone, Copy, Debug, Default)]
pub struct LossWindows {
    /// The length of all windows but the latest.
    earlier_ns: u64,
    since_ns: u64,
    until_ns: u64,
}

impl LossWindows {
    /// Adds a window, which starts no earlier than those before it.
    pub fn add(&mut self, lost: &SwitchesLost) {
        if lost.time_ns > self.until_ns {
            self.earlier_ns = self.total_ns(lost.time_ns);
            self.since_ns = lost.time_ns;
        }
        self.until_ns = self.until_ns.max(lost.until_ns).max(self.since_ns);
    }

    /// The length of all windows up to `now_ns`, which is no earlier than the latest one's start.
    pub fn total_ns(&self, now_ns: u64) -> u64 {
        self.earlier_ns + now_ns.min(self.until_ns).saturating_sub(self.since_ns)
    }

    /// Whether no switch has been lost.
    pub fn is_empty(&self) -> bool {
        self.until_ns == 0
    }
}
