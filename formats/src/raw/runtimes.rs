//! The records that describe language runtimes, and the functions of their programs.

/// A process has loaded a language runtime. It holds until `exec`, and in forked children too.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Runtime {
    /// The process.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// The language.
    #[prost(enumeration = "RuntimeKind", tag = "2")]
    pub kind: i32,
    /// Its version, or empty.
    #[prost(string, tag = "3")]
    pub version: String,
    /// An address in the code of the file that holds the runtime.
    #[prost(uint64, tag = "4")]
    pub address: u64,
    /// The start and the end of each part of the function that runs a script's functions.
    #[prost(uint64, repeated, tag = "5")]
    pub eval_loop: Vec<u64>,
    /// The same for the functions that run single instructions on behalf of that one.
    #[prost(uint64, repeated, tag = "6")]
    pub handlers: Vec<u64>,
    /// The process's samples have [`script`](super::Sample::script) frames.
    #[prost(bool, tag = "7")]
    pub has_script_frames: bool,
}

/// The runtimes that the collector knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum RuntimeKind {
    /// One whose frames are not read.
    Other = 0,
    /// CPython.
    Python = 1,
    /// Java's HotSpot.
    HotSpot = 2,
    /// V8, in Node.
    Node = 3,
    /// CRuby.
    Ruby = 4,
    /// PHP's Zend engine.
    Php = 5,
}

/// A function of a script. It precedes the first sample that has it.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct ScriptFunction {
    /// What samples call it, in any process. It is above [`ScriptFunction::UNREADABLE`].
    #[prost(fixed64, tag = "1")]
    pub id: u64,
    /// Its name, with that of its class.
    #[prost(string, tag = "2")]
    pub name: String,
    /// The path of its source, or empty.
    #[prost(string, tag = "3")]
    pub file: String,
    /// In ascending order, the positions at which the line changes.
    #[prost(uint32, repeated, tag = "4")]
    pub positions: Vec<u32>,
    /// The line from each of those positions on, or 0.
    #[prost(uint32, repeated, tag = "5")]
    pub lines: Vec<u32>,
    /// Its frames give their line in place of a position.
    #[prost(bool, tag = "6")]
    pub has_lines_as_positions: bool,
    /// Its name is shown without that of its file.
    #[prost(bool, tag = "7")]
    pub is_bare: bool,
}

impl ScriptFunction {
    /// In place of an id, ends a group of frames that one native frame runs. The next word is an
    /// address in that frame, or 0 for the next frame of the eval loop.
    pub const GROUP_END: u64 = 0;
    /// In place of an id, a frame whose function could not be read.
    pub const UNREADABLE: u64 = 1;

    /// The line of a frame at `position`, or 0.
    pub fn line(&self, position: u32) -> u32 {
        if self.has_lines_as_positions {
            return position;
        }
        let row = self.positions.partition_point(|&start| start <= position).checked_sub(1);
        row.and_then(|row| self.lines.get(row)).copied().unwrap_or(0)
    }
}

/// No later sample has these functions, unless they are defined again.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct ScriptRelease {
    /// Their ids.
    #[prost(fixed64, repeated, tag = "1")]
    pub ids: Vec<u64>,
}

/// Why a sample has no further script frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum ScriptEnd {
    /// They were not read at this sample.
    Unread = 0,
    /// There are no more.
    Root = 1,
    /// The next link was unreadable or made no sense.
    Broken = 2,
    /// There are more than one sample can hold.
    Limit = 3,
}
