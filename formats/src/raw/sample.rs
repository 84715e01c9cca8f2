//! A sample as the kernel took it.

use bytes::Bytes;

use super::runtimes::ScriptEnd;

/// One hit of an event, with whatever was asked for it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Sample {
    /// When it was taken.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    /// The event's index in the header.
    #[prost(uint32, tag = "2")]
    pub event: u32,
    /// The process. The idle task is 0.
    #[prost(uint32, tag = "3")]
    pub pid: u32,
    /// The thread.
    #[prost(uint32, tag = "4")]
    pub tid: u32,
    /// The CPU, if it was recorded.
    #[prost(uint32, optional, tag = "5")]
    pub cpu: Option<u32>,
    /// How much of the event's unit it stands for.
    #[prost(uint64, tag = "6")]
    pub period: u64,
    /// What the processor was running.
    #[prost(enumeration = "Mode", tag = "7")]
    pub mode: i32,
    /// The instruction pointer.
    #[prost(fixed64, tag = "8")]
    pub ip: u64,
    /// The kernel's own stack, innermost first, without context markers.
    #[prost(fixed64, repeated, tag = "9")]
    pub kernel_chain: Vec<u64>,
    /// The user stack as the kernel found it along frame pointers, innermost first.
    #[prost(fixed64, repeated, tag = "10")]
    pub user_chain: Vec<u64>,
    /// Which user registers follow, by the kernel's `PERF_REG_*` numbers. 0 for a kernel thread.
    #[prost(uint64, tag = "11")]
    pub register_mask: u64,
    /// One value for each bit of the mask, lowest first.
    #[prost(fixed64, repeated, tag = "12")]
    pub registers: Vec<u64>,
    /// The registers are those of a 32-bit process.
    #[prost(bool, tag = "13")]
    pub is_32_bit: bool,
    /// User stack memory, in pieces that do not overlap. The first starts at or just below the
    /// stack pointer.
    #[prost(message, repeated, tag = "14")]
    pub stack: Vec<Region>,
    /// The bytes that the event's fields describe.
    #[prost(bytes = "vec", tag = "15")]
    pub fields: Vec<u8>,
    /// The address of the data that was accessed, or 0.
    #[prost(uint64, tag = "16")]
    pub data_address: u64,
    /// The kernel's `perf_mem_data_src`, or 0.
    #[prost(uint64, tag = "17")]
    pub data_source: u64,
    /// The access's latency as the hardware gives it, or 0.
    #[prost(uint64, tag = "18")]
    pub latency: u64,
    /// Taken branches, the latest first.
    #[prost(message, repeated, tag = "19")]
    pub branches: Vec<Branch>,
    /// The counters of the group, leader included, if they are read at each sample.
    #[prost(message, repeated, tag = "20")]
    pub readings: Vec<Reading>,
    /// `ip` is the very instruction that caused the event.
    #[prost(bool, tag = "21")]
    pub exact_ip: bool,
    /// The copy stopped because it reached its size limit, not because memory ended.
    #[prost(bool, tag = "22")]
    pub stack_full: bool,
    /// The thread has a user stack, but the record with its deferred chain never came.
    #[prost(bool, tag = "23")]
    pub user_chain_lost: bool,
    /// The frames of an interpreted script, innermost first, each as the id of a
    /// [`ScriptFunction`](super::ScriptFunction) and a position in it.
    #[prost(fixed64, repeated, tag = "24")]
    pub script: Vec<u64>,
    /// Why there are no more of them.
    #[prost(enumeration = "ScriptEnd", tag = "25")]
    pub script_end: i32,
    /// Unless it is 0, this sample of an off-CPU event is the stack with which the thread wakes the
    /// thread with this id. If that is its own, it is the stack of its latest wait, taken late.
    #[prost(uint32, tag = "26")]
    pub wakes: u32,
    /// The id of the thread's [`Cgroup`](super::Cgroup), or 0.
    #[prost(uint64, tag = "27")]
    pub cgroup: u64,
    /// Unless it is 0, a late stack also serves the thread's next waits with this
    /// [`site`](super::Switch::site) that get none of their own.
    #[prost(uint32, tag = "28")]
    pub lends_to: u32,
}

impl Sample {
    /// The eight bytes at `address`, if the copy of the stack has them.
    pub fn stack_word(&self, address: u64) -> Option<u64> {
        let word = self.stack.iter().find_map(|region| {
            region.bytes.get(address.wrapping_sub(region.address) as usize..)?.first_chunk()
        });
        word.map(|&word| u64::from_le_bytes(word))
    }

    /// The user register with the kernel's number `number`, if it was sampled.
    #[inline]
    pub fn register(&self, number: u32) -> Option<u64> {
        let bit = 1u64.checked_shl(number).filter(|bit| self.register_mask & bit != 0)?;
        self.registers.get((self.register_mask & (bit - 1)).count_ones() as usize).copied()
    }
}

/// What the processor was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Mode {
    /// A program.
    User = 0,
    /// The kernel, or a hypervisor below it.
    Kernel = 1,
    /// A virtual machine.
    Guest = 2,
}

/// A piece of a thread's stack memory.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Region {
    /// The address of its first byte.
    #[prost(fixed64, tag = "1")]
    pub address: u64,
    /// The memory. On the wire it is a difference, which the writer makes and the reader undoes.
    #[prost(bytes = "bytes", tag = "2")]
    pub bytes: Bytes,
}

/// A branch that the processor took.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Branch {
    /// The branch instruction.
    #[prost(fixed64, tag = "1")]
    pub from: u64,
    /// Its target.
    #[prost(fixed64, tag = "2")]
    pub to: u64,
    /// The third word of the kernel's `perf_branch_entry`: prediction, cycles and type.
    #[prost(uint64, tag = "3")]
    pub flags: u64,
}

/// How far one counter of a group has advanced since the group's last sample.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Reading {
    /// The counter's event.
    #[prost(uint32, tag = "1")]
    pub event: u32,
    /// The advance.
    #[prost(uint64, tag = "2")]
    pub delta: u64,
}
