//! The records that carry what `psym` may be unable to read for itself.

use bytes::Bytes;

/// The kernel, or one of its modules.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct KernelImage {
    /// The module's name; empty for the kernel itself.
    #[prost(string, tag = "1")]
    pub module: String,
    /// Its GNU build id, or empty.
    #[prost(bytes = "vec", tag = "2")]
    pub build_id: Vec<u8>,
    /// The run-time address of `anchor`, or of a module's start; 0 if the kernel hides it.
    #[prost(fixed64, tag = "3")]
    pub address: u64,
    /// The symbol, such as `_text`, from which a vmlinux's displacement follows.
    #[prost(string, tag = "4")]
    pub anchor: String,
    /// A module's length in bytes, or 0.
    #[prost(uint64, tag = "5")]
    pub length: u64,
    /// Why the stream has no kernel symbols, and the cure; empty if it has them.
    #[prost(string, tag = "6")]
    pub unnamed_because: String,
}

/// A kernel function. It precedes the first sample that needs it, and replaces those it overlaps.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct KernelSymbol {
    /// Its first address.
    #[prost(fixed64, tag = "1")]
    pub address: u64,
    /// Its length in bytes.
    #[prost(uint64, tag = "2")]
    pub length: u64,
    /// Its name; empty if the code there has been unloaded.
    #[prost(string, tag = "3")]
    pub name: String,
    /// Its module, `bpf` for a BPF program, or empty for the kernel itself.
    #[prost(string, tag = "4")]
    pub module: String,
}

/// The next piece of a file. The whole file precedes the first sample that needs it.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct FileChunk {
    /// The [`Mapping::file`](super::Mapping::file) that it is, or belongs to.
    #[prost(uint64, tag = "1")]
    pub file: u64,
    /// Empty for the mapped file itself; otherwise the path of a file with debug info for it.
    #[prost(bytes = "vec", tag = "2")]
    pub debug_path: Vec<u8>,
    /// The length of the whole file.
    #[prost(uint64, tag = "3")]
    pub size: u64,
    /// Where this piece starts. Pieces come in order, and one file ends before the next starts.
    #[prost(uint64, tag = "4")]
    pub offset: u64,
    /// The piece.
    #[prost(bytes = "bytes", tag = "5")]
    pub bytes: Bytes,
}

/// No process maps a file any more, and no later mapping uses its number.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Release {
    /// The file's number.
    #[prost(uint64, tag = "1")]
    pub file: u64,
}

/// Bytes that a JIT compiler has added to its description of the code that it generates.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct JitData {
    /// The process, as the stream numbers it. It may have exited a moment ago.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// The file's format.
    #[prost(enumeration = "JitFormat", tag = "2")]
    pub format: i32,
    /// Where the bytes start in the file; at 0 the file starts anew. They may end anywhere.
    #[prost(uint64, tag = "3")]
    pub offset: u64,
    /// The bytes.
    #[prost(bytes = "bytes", tag = "4")]
    pub bytes: Bytes,
    /// A time by which they had been written, or 0 if the recorder does not say.
    #[prost(uint64, tag = "5")]
    pub written_by_ns: u64,
}

/// A page of the code that a process has generated. It precedes the first sample that needs it.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct CodePage {
    /// The process.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// The page's address, a multiple of [`Self::BYTES`].
    #[prost(fixed64, tag = "2")]
    pub address: u64,
    /// What it holds.
    #[prost(bytes = "bytes", tag = "3")]
    pub bytes: Bytes,
    /// When it was read, which is a moment after the sample that follows.
    #[prost(uint64, tag = "4")]
    pub read_ns: u64,
    /// When it was last found to hold what its previous record has, or 0.
    #[prost(uint64, tag = "5")]
    pub unchanged_ns: u64,
}

impl CodePage {
    /// The size of a page, on every machine.
    pub const BYTES: usize = 4096;

    /// The address of the page that holds `address`.
    pub fn start_of(address: u64) -> u64 {
        address & !(Self::BYTES as u64 - 1)
    }
}

/// The formats in which JIT compilers describe their code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum JitFormat {
    /// The text of `/tmp/perf-PID.map`.
    PerfMap = 0,
    /// The records of `jit-PID.dump`.
    Jitdump = 1,
}
