//! The records that define what samples refer to.

/// The number of a string.
pub type StringId = u32;
/// The number of a [`Module`].
pub type ModuleId = u32;
/// The number of a [`Frame`].
pub type FrameId = u32;
/// The number of a stack: a frame, and the stack that called it.
pub type StackId = u32;
/// The number of a [`Thread`].
pub type ThreadId = u32;

/// A file of code, or something that stands in for one.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Module {
    /// The name to show: a file's base name, `[kernel]`, `[vdso]`, `[jit]`.
    #[prost(uint32, tag = "1")]
    pub name: StringId,
    /// The file's path on the profiled machine, or empty.
    #[prost(bytes = "vec", tag = "2")]
    pub path: Vec<u8>,
    /// Its GNU build id, or empty.
    #[prost(bytes = "vec", tag = "3")]
    pub build_id: Vec<u8>,
    /// What kind of code it holds.
    #[prost(enumeration = "ModuleKind", tag = "4")]
    pub kind: i32,
}

/// What kind of code a module holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum ModuleKind {
    /// A program or library, the vDSO included.
    User = 0,
    /// The kernel, one of its modules, or BPF programs.
    Kernel = 1,
    /// Code generated at run time.
    Jit = 2,
    /// The program that a language runtime runs.
    Script = 3,
}

/// One address of code, with its names.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Frame {
    /// The module; 0 for an address in no mapping.
    #[prost(uint32, tag = "1")]
    pub module: ModuleId,
    /// The link-time address in the module's file. It is the file offset if that file could not be
    /// read, and the run-time address if there is no file. In a caller it is the last byte of the
    /// call instruction.
    #[prost(uint64, tag = "2")]
    pub address: u64,
    /// How far `address` lies past the start of its function; 0 too if that is unknown.
    #[prost(uint64, tag = "3")]
    pub function_offset: u64,
    /// The function, then each call inlined into the one before. Never empty.
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    /// No symbol covers the address, and the name is made up, as `module+0xSTART`.
    #[prost(bool, tag = "5")]
    pub unnamed: bool,
    /// A later record may give the frame other names.
    #[prost(bool, tag = "6")]
    pub provisional: bool,
    /// Here, it is only an interpreter running the script frames next to it. Readers leave it out.
    #[prost(bool, tag = "7")]
    pub interpreter: bool,
}

/// A function, and a place in its source.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Location {
    /// The demangled name. It may hold any character.
    #[prost(uint32, tag = "1")]
    pub function: StringId,
    /// The source file, or 0.
    #[prost(uint32, tag = "2")]
    pub file: StringId,
    /// The line, or 0.
    #[prost(uint32, tag = "3")]
    pub line: u32,
}

/// A thread under one name. A renamed thread is defined again.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Thread {
    /// The process.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// The thread.
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    /// The thread's name.
    #[prost(uint32, tag = "3")]
    pub name: StringId,
    /// The name of the process's main thread.
    #[prost(uint32, tag = "4")]
    pub process_name: StringId,
    /// The process's command line, if it was recorded with `--args`; otherwise 0.
    #[prost(uint32, tag = "5")]
    pub arguments: StringId,
    /// The path of its cgroup, or 0. A thread that moves to another is defined again.
    #[prost(uint32, tag = "6")]
    pub cgroup: StringId,
}

impl Thread {
    /// The process's command line, or its name if that was not recorded.
    pub fn command_line(&self) -> StringId {
        if self.arguments == 0 { self.process_name } else { self.arguments }
    }
}

/// Defines one stack for each frame: `parent` with that frame and those before it.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub(super) struct Stacks {
    #[prost(uint32, tag = "1")]
    pub(super) parent: StackId,
    #[prost(uint32, repeated, tag = "2")]
    pub(super) frames: Vec<FrameId>,
}

/// Replaces a provisional frame, in earlier samples too.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub(super) struct Rename {
    #[prost(uint32, tag = "1")]
    pub(super) id: FrameId,
    #[prost(message, required, tag = "2")]
    pub(super) frame: Frame,
}
