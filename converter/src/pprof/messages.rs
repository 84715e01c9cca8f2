//! The messages of pprof's `profile.proto`. Every text is an index into the table of strings, and
//! every id starts at 1.

/// The labels that describe a sample's thread. Any other is a label of the recording.
pub(super) mod key {
    pub(crate) const THREAD: &str = "thread";
    pub(crate) const PROCESS: &str = "process";
    pub(crate) const PID: &str = "pid";
    pub(crate) const TID: &str = "tid";
    pub(crate) const HOST: &str = "host";
}

/// The field of a profile that holds its samples, which are written and read one at a time.
pub(super) const SAMPLE_TAG: u32 = 2;

/// A profile without its samples.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Definitions {
    #[prost(message, repeated, tag = "1")]
    pub(super) sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "3")]
    pub(super) mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub(super) locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub(super) functions: Vec<Function>,
    #[prost(bytes = "vec", repeated, tag = "6")]
    pub(super) strings: Vec<Vec<u8>>,
    #[prost(uint64, tag = "9")]
    pub(super) time_ns: u64,
    #[prost(uint64, tag = "10")]
    pub(super) duration_ns: u64,
    #[prost(message, optional, tag = "11")]
    pub(super) period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    pub(super) period: u64,
    #[prost(uint32, repeated, tag = "13")]
    pub(super) comments: Vec<u32>,
    #[prost(uint32, tag = "14")]
    pub(super) default_sample_type: u32,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct ValueType {
    #[prost(uint32, tag = "1")]
    pub(super) name: u32,
    #[prost(uint32, tag = "2")]
    pub(super) unit: u32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    pub(super) locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub(super) values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub(super) labels: Vec<Label>,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct Label {
    #[prost(uint32, tag = "1")]
    pub(super) key: u32,
    #[prost(uint32, tag = "2")]
    pub(super) text: u32,
    #[prost(int64, tag = "3")]
    pub(super) number: i64,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct Mapping {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(uint64, tag = "2")]
    pub(super) start: u64,
    #[prost(uint64, tag = "3")]
    pub(super) limit: u64,
    #[prost(uint64, tag = "4")]
    pub(super) file_offset: u64,
    #[prost(uint32, tag = "5")]
    pub(super) file: u32,
    #[prost(uint32, tag = "6")]
    pub(super) build_id: u32,
    #[prost(bool, tag = "7")]
    pub(super) has_functions: bool,
    #[prost(bool, tag = "8")]
    pub(super) has_files: bool,
    #[prost(bool, tag = "9")]
    pub(super) has_lines: bool,
    #[prost(bool, tag = "10")]
    pub(super) has_inline_frames: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Location {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(uint64, tag = "2")]
    pub(super) mapping: u64,
    #[prost(uint64, tag = "3")]
    pub(super) address: u64,
    /// Innermost first.
    #[prost(message, repeated, tag = "4")]
    pub(super) lines: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct Line {
    #[prost(uint64, tag = "1")]
    pub(super) function: u64,
    #[prost(int64, tag = "2")]
    pub(super) line: i64,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct Function {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(uint32, tag = "2")]
    pub(super) name: u32,
    /// pprof shortens a C++ name that equals this one.
    #[prost(uint32, tag = "3")]
    pub(super) system_name: u32,
    #[prost(uint32, tag = "4")]
    pub(super) file: u32,
}
