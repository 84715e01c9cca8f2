//! The records, common to both streams, that account for what the samples do not show.

/// The kernel or the collector dropped records.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Lost {
    /// When the loss was noticed.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The event that lost them.
    #[prost(uint32, tag = "2")]
    pub event: u32,
    /// How many were lost since the last such record.
    #[prost(uint64, tag = "3")]
    pub count: u64,
    /// The collector dropped them because its reader fell behind; otherwise a kernel ring was full.
    #[prost(bool, tag = "4")]
    pub in_queue: bool,
    /// They described processes (mappings, names, forks) and were not samples.
    #[prost(bool, tag = "5")]
    pub side_band: bool,
}

/// The kernel paused an event that fired too often.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Throttle {
    /// When the pause began.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The event.
    #[prost(uint32, tag = "2")]
    pub event: u32,
}

/// What an event's counter read when the recording ended.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Total {
    /// The event.
    #[prost(uint32, tag = "1")]
    pub event: u32,
    /// The count, in the event's unit, over all threads and CPUs.
    #[prost(uint64, tag = "2")]
    pub count: u64,
    /// How long the event was enabled.
    #[prost(uint64, tag = "3")]
    pub enabled_ns: u64,
    /// How long it had a counter; less than `enabled_ns` when it was multiplexed.
    #[prost(uint64, tag = "4")]
    pub running_ns: u64,
    /// CPU time that the target spent in the kernel, where the recorder could not sample it.
    #[prost(uint64, tag = "5")]
    pub unseen_kernel_ns: u64,
    /// Ticks of a clock at which the kernel took no sample because its timer ran late, as it does
    /// when a virtual CPU is descheduled. Only recent kernels count them.
    #[prost(uint64, tag = "6")]
    pub skipped: u64,
}

/// One line that whoever reads the profile later should see, such as a fallback that was taken.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Notice {
    /// The line.
    #[prost(string, tag = "1")]
    pub text: String,
}

/// The last record of a stream.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct End {
    /// When the recording ended.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// Empty if the recording is whole; otherwise what cut it short.
    #[prost(string, tag = "2")]
    pub cut: String,
    /// The profiled command's exit status, 128+N for signal N, if it had ended.
    #[prost(uint32, optional, tag = "3")]
    pub command_status: Option<u32>,
}

impl End {
    pub(crate) fn cut_by(cause: String, time_ns: u64) -> Self {
        Self { time_ns, cut: cause, command_status: None }
    }
}
