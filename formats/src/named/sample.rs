//! A sample once its stack is unwound and named.

use super::definitions::{FrameId, ModuleId, StackId, StringId, ThreadId};
use super::wait::{Reason, WakerKind};

/// One hit of an event, one wait off the CPU, or a [`Gap`].
#[derive(Clone, PartialEq, prost::Message)]
pub struct Sample {
    /// When it was taken. For a wait it is the start, though the record comes when the wait ends.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The event's index in the header.
    #[prost(uint32, tag = "2")]
    pub event: u32,
    /// The thread.
    #[prost(uint32, tag = "3")]
    pub thread: ThreadId,
    /// The CPU, if it was recorded.
    #[prost(uint32, optional, tag = "4")]
    pub cpu: Option<u32>,
    /// How much of the event's unit it stands for.
    #[prost(uint64, tag = "5")]
    pub period: u64,
    /// User frames, then kernel frames. It is 0 for a guest, and for a wait without a stack.
    #[prost(uint32, tag = "6")]
    pub stack: StackId,
    /// What the processor was running.
    #[prost(enumeration = "Mode", tag = "7")]
    pub mode: i32,
    /// Why the stack has no further caller.
    #[prost(enumeration = "StackEnd", tag = "8")]
    pub end: i32,
    /// What the thread was doing.
    #[prost(enumeration = "State", tag = "9")]
    pub state: i32,
    /// The bytes that the event's fields describe.
    #[prost(bytes = "vec", tag = "10")]
    pub fields: Vec<u8>,
    /// The memory access, if there is one.
    #[prost(message, optional, tag = "11")]
    pub data: Option<DataAccess>,
    /// Taken branches, the latest first.
    #[prost(message, repeated, tag = "12")]
    pub branches: Vec<Branch>,
    /// The process is a 32-bit one, which numbers its system calls in its own way.
    #[prost(bool, tag = "13")]
    pub is_32_bit: bool,
    /// Unless it is [`Gap::None`], this record is no sample. It stands for `period` nanoseconds of
    /// the thread's time that have no stack, whatever the event's unit. Only in a converted profile
    /// whose event does not [measure time](crate::Event::measures_time) is it in that unit.
    #[prost(enumeration = "Gap", tag = "14")]
    pub gap: i32,
    /// What a sleep was for.
    #[prost(enumeration = "Reason", tag = "15")]
    pub reason: i32,
    /// The lock's variable or address, or the file's name, that a sleep was for; or 0.
    #[prost(uint32, tag = "16")]
    pub object: StringId,
    /// What ended a sleep. A new thread's first wait for a CPU has the thread that started it.
    #[prost(message, optional, tag = "17")]
    pub waker: Option<Waker>,
    /// A short wait was not sampled, and has the stack of an earlier one at the same place.
    #[prost(bool, tag = "18")]
    pub has_borrowed_stack: bool,
}

impl Sample {
    /// Whether it is a [`Gap`], which has weight but is never counted as a sample.
    #[inline]
    pub fn is_gap(&self) -> bool {
        self.gap() != Gap::None
    }

    /// Whether the stack stops short of its root. Reasons that a later version adds count too.
    pub fn is_truncated(&self) -> bool {
        self.end != StackEnd::Root as i32 && self.end != StackEnd::NotRecorded as i32
    }

    /// The stable name of the reason why the stack ends.
    pub(crate) fn end_name(&self) -> &'static str {
        StackEnd::try_from(self.end).unwrap_or(StackEnd::Unknown).name()
    }
}

/// The part of the ledger that a sample belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Mode {
    /// A program.
    User = 0,
    /// The kernel.
    Kernel = 1,
    /// A virtual machine.
    Guest = 2,
    /// The idle task, sampled by a counter.
    Idle = 3,
}

/// What a thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum State {
    /// Running.
    Cpu = 0,
    /// Asleep.
    Blocked = 1,
    /// Waiting for a CPU, after being preempted or woken.
    Runnable = 2,
    /// Asleep and then waiting for a CPU, in a recording that does not tell when it was woken.
    OffCpu = 3,
}

/// Why a part of a thread's time has no sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Gap {
    /// The record is a sample or a wait.
    None = 0,
    /// No tick of the clock fell in it, as in a thread that lives for less than a period.
    Unsampled = 1,
    /// It was spent in the kernel, which the recorder was not allowed to sample.
    Kernel = 2,
    /// Its samples or context switches were lost.
    Lost = 3,
}

macro_rules! stack_ends {
    ($(#[$doc:meta] $variant:ident = $number:literal, $name:literal;)*) => {
        /// Why a stack has no further caller. All but the first two mean that it is truncated.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
        #[repr(i32)]
        pub enum StackEnd {
            $(#[$doc] $variant = $number,)*
        }

        impl StackEnd {
            /// The name that users see, which never changes.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The reason called `name`.
            pub(crate) fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

stack_ends! {
    /// It reached the thread's entry point.
    Root = 0, "root";
    /// No stack was asked for.
    NotRecorded = 1, "not_recorded";
    /// The next read lies past a copy that had reached its size limit.
    CopyFull = 2, "copy_full";
    /// The next read lies in memory that could not be copied, such as after an untouched page.
    CopyShort = 3, "copy_short";
    /// No table describes the code, and it keeps no frame pointer.
    NoUnwindInfo = 4, "no_unwind_info";
    /// The code's file is gone, changed or unreadable.
    MissingFile = 5, "missing_file";
    /// An address lies in no executable mapping.
    UnmappedAddress = 6, "unmapped_address";
    /// The unwind table is damaged, or needs a register whose value is unknown.
    BadUnwindInfo = 7, "bad_unwind_info";
    /// The chain of frame pointers stops short of an entry point.
    BrokenChain = 8, "broken_chain";
    /// The stack is deeper than the kernel's or perfpipe's limit.
    DepthLimit = 9, "depth_limit";
    /// The kernel gave no user registers that can be unwound.
    NoRegisters = 10, "no_registers";
    /// A return probe has replaced a return address, and the call's entry was not recorded.
    ProbeTrampoline = 11, "probe_trampoline";
    /// The profile was converted from a format that gives no reason.
    Unknown = 12, "unknown";
    /// An interpreter is running a script, whose frames were not read at this sample.
    ScriptUnread = 13, "script_unread";
    /// The interpreter's chain of frames was being changed, or is damaged.
    ScriptBroken = 14, "script_broken";
    /// A virtual machine's code was gone before the collector could read it.
    UnknownCode = 15, "unknown_code";
    /// The older frames of a virtual thread are in the heap.
    VirtualThread = 16, "virtual_thread";
}

/// What ended a sleep, or started a new thread.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Waker {
    /// What it was.
    #[prost(enumeration = "WakerKind", tag = "1")]
    pub kind: i32,
    /// The name of a thread, a task or a device, or 0.
    #[prost(uint32, tag = "2")]
    pub name: StringId,
    /// The thread, if it is the target's; otherwise 0.
    #[prost(uint32, tag = "3")]
    pub thread: ThreadId,
    /// That thread's stack, or 0.
    #[prost(uint32, tag = "4")]
    pub stack: StackId,
    /// Why the stack has no further caller.
    #[prost(enumeration = "StackEnd", tag = "5")]
    pub end: i32,
    /// How long before the sleep's end the thread acted, if it left the wake-up to another CPU.
    #[prost(uint32, tag = "6")]
    pub delay_ns: u32,
}

impl Waker {
    /// Whether it has a stack that stops short of its root.
    pub fn is_truncated(&self) -> bool {
        self.stack != 0 && !matches!(self.end(), StackEnd::Root | StackEnd::NotRecorded)
    }
}

/// An access to memory.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct DataAccess {
    /// The run-time address of the data.
    #[prost(uint64, tag = "1")]
    pub address: u64,
    /// The kernel's `perf_mem_data_src`, or 0.
    #[prost(uint64, tag = "2")]
    pub source: u64,
    /// The latency as the hardware gives it, or 0.
    #[prost(uint64, tag = "3")]
    pub latency: u64,
    /// The address was worked out from registers and an instruction, not reported by hardware.
    #[prost(bool, tag = "4")]
    pub estimated: bool,
    /// What the instruction did.
    #[prost(enumeration = "Access", tag = "5")]
    pub access: i32,
    /// How many bytes it touched, or 0.
    #[prost(uint32, tag = "6")]
    pub size: u32,
    /// The static variable at the address, or 0.
    #[prost(uint32, tag = "7")]
    pub variable: StringId,
    /// How far into the variable the address lies.
    #[prost(uint64, tag = "8")]
    pub variable_offset: u64,
    /// The variable's module, or 0.
    #[prost(uint32, tag = "9")]
    pub module: ModuleId,
    /// The instruction that made the access, if it is not the stack's innermost frame.
    #[prost(uint32, tag = "10")]
    pub instruction: FrameId,
}

/// What an instruction did to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Access {
    /// It is not known.
    Unknown = 0,
    /// It read.
    Read = 1,
    /// It wrote.
    Write = 2,
    /// It did both.
    ReadWrite = 3,
}

/// A branch that the processor took.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Branch {
    /// The branch instruction.
    #[prost(uint32, tag = "1")]
    pub from: FrameId,
    /// Its target.
    #[prost(uint32, tag = "2")]
    pub to: FrameId,
    /// The third word of the kernel's `perf_branch_entry`: prediction, cycles and type.
    #[prost(uint64, tag = "3")]
    pub flags: u64,
}

/// A thread left a CPU or got one.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Switch {
    /// When.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The thread.
    #[prost(uint32, tag = "2")]
    pub thread: ThreadId,
    /// The CPU.
    #[prost(uint32, tag = "3")]
    pub cpu: u32,
    /// It left the CPU.
    #[prost(bool, tag = "4")]
    pub out: bool,
    /// It left while it could still run.
    #[prost(bool, tag = "5")]
    pub preempted: bool,
}
