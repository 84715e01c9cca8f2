//! The records that follow processes and threads through time.

/// A thread got a name.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Comm {
    /// When.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The process.
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    /// The thread.
    #[prost(uint32, tag = "3")]
    pub tid: u32,
    /// The name.
    #[prost(bytes = "vec", tag = "4")]
    pub name: Vec<u8>,
    /// The cause is `exec`, which also ends all of the process's mappings.
    #[prost(bool, tag = "5")]
    pub exec: bool,
}

/// The command line of a process, from here until its next `exec`. Its children inherit it.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Arguments {
    /// The process.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// The program's name and its arguments, joined by spaces.
    #[prost(string, tag = "2")]
    pub text: String,
}

/// The path of the cgroup that samples name by `id`.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Cgroup {
    /// The kernel's id.
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// The path from the root of the hierarchy, which is `/`.
    #[prost(string, tag = "2")]
    pub path: String,
}

/// A thread started; a process too, with a copy of its parent's mappings, if the pids differ.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Fork {
    /// When.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The new thread's process.
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    /// The new thread.
    #[prost(uint32, tag = "3")]
    pub tid: u32,
    /// The process that started it.
    #[prost(uint32, tag = "4")]
    pub parent_pid: u32,
    /// The thread that started it, whose name it inherits.
    #[prost(uint32, tag = "5")]
    pub parent_tid: u32,
}

/// A thread began to exit. A system-wide recording can still sample it for a moment.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Exit {
    /// When.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The process.
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    /// The thread.
    #[prost(uint32, tag = "3")]
    pub tid: u32,
}

/// A process mapped memory, which replaces whatever it had at those addresses.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Mapping {
    /// When.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The process.
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    /// The first address.
    #[prost(uint64, tag = "3")]
    pub start: u64,
    /// The length in bytes.
    #[prost(uint64, tag = "4")]
    pub length: u64,
    /// The offset in the file of the first address.
    #[prost(uint64, tag = "5")]
    pub offset: u64,
    /// The path as the process sees it, or the kernel's name: `//anon`, `[vdso]`, `[uprobes]`.
    #[prost(bytes = "vec", tag = "6")]
    pub path: Vec<u8>,
    /// The file's GNU build id, or empty.
    #[prost(bytes = "vec", tag = "7")]
    pub build_id: Vec<u8>,
    /// The memory is not executable.
    #[prost(bool, tag = "8")]
    pub data: bool,
    /// The file's device, as major << 32 | minor, or 0.
    #[prost(uint64, tag = "9")]
    pub device: u64,
    /// The file's inode, or 0.
    #[prost(uint64, tag = "10")]
    pub inode: u64,
    /// The file's size when the collector got hold of it, or 0.
    #[prost(uint64, tag = "11")]
    pub size: u64,
    /// Its modification time then, in nanoseconds since 1970, or 0.
    #[prost(uint64, tag = "12")]
    pub modified_ns: u64,
    /// The number under which its bytes may travel in this stream, or 0. It is never reused.
    #[prost(uint64, tag = "13")]
    pub file: u64,
    /// The collector tried to get hold of the file and was too late, so that only a build id can
    /// prove a file at this path to be the one that ran.
    #[prost(bool, tag = "14")]
    pub missed: bool,
    /// The file is no ELF image, and holds generated code.
    #[prost(bool, tag = "15")]
    pub generated: bool,
}

impl Mapping {
    /// Whether the memory has no file behind it, under any of the names that the kernel gives it.
    pub fn is_anonymous(&self) -> bool {
        const NAMES: [&[u8]; 7] =
            [b"//anon", b"/dev/zero", b"/anon_hugepage", b"/SYSV", b"[heap]", b"[stack", b"[anon"];
        self.path.is_empty() || NAMES.iter().any(|name| self.path.starts_with(name))
    }
}

/// A thread left a CPU or got one.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Switch {
    /// When.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The process.
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    /// The thread.
    #[prost(uint32, tag = "3")]
    pub tid: u32,
    /// The CPU.
    #[prost(uint32, tag = "4")]
    pub cpu: u32,
    /// It left the CPU.
    #[prost(bool, tag = "5")]
    pub out: bool,
    /// It left while it could still run.
    #[prost(bool, tag = "6")]
    pub preempted: bool,
    /// Unless it is 0, the stack of the wait was not taken as the thread left, and this number
    /// stands for where it waits. As the thread gets a CPU, it says that the stack follows.
    #[prost(uint32, tag = "7")]
    pub site: u32,
}

impl Switch {
    /// A thread remembers one site for each remainder of a division by this.
    pub const SITES: u32 = 32;
    /// The stack of a wait of at least this length follows it, whatever the switch in says.
    pub const LONG_WAIT_NS: u64 = 2_000_000;
}
