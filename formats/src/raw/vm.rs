//! The records that describe the code of a virtual machine whose frames lie on the thread's own
//! stack: HotSpot or V8. Each precedes the first sample that needs it.

use bytes::Bytes;

use super::runtimes::RuntimeKind;

/// A process's virtual machine has started, and the other records of this module describe it from
/// here on.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct VmStart {
    /// The process.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// Which machine it is.
    #[prost(enumeration = "RuntimeKind", tag = "2")]
    pub kind: i32,
    /// Its major version.
    #[prost(uint32, tag = "3")]
    pub version: u32,
    /// An address in the code of its file.
    #[prost(fixed64, tag = "4")]
    pub address: u64,
    /// The start of HotSpot's code cache.
    #[prost(fixed64, tag = "5")]
    pub code_start: u64,
    /// Its end.
    #[prost(fixed64, tag = "6")]
    pub code_end: u64,
    /// The address in HotSpot's call stub to which Java returns when native code has called it.
    #[prost(fixed64, tag = "7")]
    pub call_stub_return: u64,
}

/// A piece of generated code. It replaces the pieces that it overlaps, and their sites.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct VmCode {
    /// The process.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// Its first address.
    #[prost(fixed64, tag = "2")]
    pub start: u64,
    /// Its length in bytes.
    #[prost(uint32, tag = "3")]
    pub length: u32,
    /// What it is.
    #[prost(enumeration = "CodeKind", tag = "4")]
    pub kind: i32,
    /// The function with its first line, or a stub's name. It names the addresses in no site.
    #[prost(message, optional, tag = "5")]
    pub function: Option<VmLocation>,
    /// The instructions, if unwinding may need them.
    #[prost(bytes = "bytes", tag = "6")]
    pub bytes: Bytes,
    /// The size of its complete frame with the return address, or 0 if it has no fixed size.
    #[prost(uint32, tag = "7")]
    pub frame_bytes: u32,
    /// The offsets that have debug info, in ascending order. Every call to Java code returns to one.
    #[prost(uint32, repeated, tag = "8")]
    pub positions: Vec<u32>,
    /// The addresses to which the return address of a deoptimised frame is diverted.
    #[prost(fixed64, repeated, tag = "9")]
    pub deopt_handlers: Vec<u64>,
    /// How far above its stack pointer such a frame keeps the address that it had.
    #[prost(uint32, tag = "10")]
    pub original_pc_offset: u32,
    /// The offset at which a method's own instructions end, and its call stubs and handlers start.
    #[prost(uint32, tag = "11")]
    pub stubs_offset: u32,
}

/// What a piece of generated code is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum CodeKind {
    /// Nothing is known about these addresses any more.
    Unknown = 0,
    /// A compiled function, or the wrapper of a native method.
    Compiled = 1,
    /// HotSpot's interpreter.
    Interpreter = 2,
    /// A routine of the virtual machine.
    Stub = 3,
    /// One that never moves the stack pointer.
    Frameless = 4,
    /// One that passes arguments between interpreted and compiled code.
    Adapter = 5,
    /// One that replaces its caller's frame, to deoptimise it or to unwind an exception.
    Rewriting = 6,
    /// One that moves a virtual thread's frames from the heap to the stack.
    Continuation = 7,
}

/// The source of a range of instructions in a [`VmCode`].
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct VmSite {
    /// The process.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// The first address.
    #[prost(fixed64, tag = "2")]
    pub start: u64,
    /// The length in bytes.
    #[prost(uint32, tag = "3")]
    pub length: u32,
    /// The compiled function, then each call that is inlined into the one before.
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<VmLocation>,
}

/// A function as the interpreter runs it. It replaces the one that had its address.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct VmBytecodes {
    /// The process.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// What its frames hold to say which function they run.
    #[prost(fixed64, tag = "2")]
    pub address: u64,
    /// The function with its first line; `None` if nothing is known about the address any more.
    #[prost(message, optional, tag = "3")]
    pub function: Option<VmLocation>,
    /// What a frame holds as its position when it is at the first bytecode.
    #[prost(fixed64, tag = "4")]
    pub start: u64,
    /// The length of the bytecodes.
    #[prost(uint32, tag = "5")]
    pub length: u32,
    /// Pairs of an offset and the line that starts there, in ascending order of offset.
    #[prost(uint32, repeated, tag = "6")]
    pub lines: Vec<u32>,
}

impl VmBytecodes {
    /// The line of the bytecode at `offset`.
    pub fn line_at(&self, offset: u32) -> u32 {
        let (pairs, _) = self.lines.as_chunks::<2>();
        let before = &pairs[..pairs.partition_point(|&[start, _]| start <= offset)];
        before.last().or(pairs.first()).map_or(0, |&[_, line]| line)
    }
}

/// A place in a function's source.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct VmLocation {
    /// The function's name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Its source file, or empty.
    #[prost(string, tag = "2")]
    pub file: String,
    /// The line, or 0.
    #[prost(uint32, tag = "3")]
    pub line: u32,
}
