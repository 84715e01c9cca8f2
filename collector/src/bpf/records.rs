//! What the programs send. `collector/bpf/records.h` defines and explains each structure.

use std::ffi::CStr;
use std::mem::offset_of;

use bytes::Buf;
use perfpipe_formats::raw;

/// `struct fragment`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Fragment {
    pub(crate) stack_pointer: u64,
    pub(crate) low: u64,
    pub(crate) high: u64,
    pub(crate) address: u64,
    pub(crate) bias: u32,
    pub(crate) same: u32,
    pub(crate) fresh: u32,
    pub(crate) flags: u32,
    pub(crate) workspace: u32,
    pub(crate) is_probe: u32,
}

impl Fragment {
    pub(crate) const FIRST: u32 = 1;
    pub(crate) const LAST: u32 = 2;
    pub(crate) const FULL: u32 = 4;
    pub(crate) const SCRIPT: u32 = 0x100;
    pub(crate) const OBJECT: u32 = 0x200;

    /// Splits what the program wrote into a fragment and its fresh bytes.
    pub(crate) fn parse(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (mut head, rest) = bytes.split_at_checked(size_of::<Self>())?;
        let fragment = Self {
            stack_pointer: head.get_u64_le(),
            low: head.get_u64_le(),
            high: head.get_u64_le(),
            address: head.get_u64_le(),
            bias: head.get_u32_le(),
            same: head.get_u32_le(),
            fresh: head.get_u32_le(),
            flags: head.get_u32_le(),
            workspace: head.get_u32_le(),
            is_probe: head.get_u32_le(),
        };
        Some((fragment, rest.get(..fragment.fresh as usize)?))
    }
}

/// `struct wakeup`.
#[repr(C)]
pub(crate) struct Wakeup {
    pub(crate) tid: u32,
    pub(crate) is_new: u32,
    pub(crate) waker_kind: u32,
    pub(crate) waker_pid: u32,
    pub(crate) waker_tid: u32,
    pub(crate) delay_ns: u32,
    pub(crate) waker_name: [u8; 16],
    pub(crate) file: [u8; 48],
}

impl Wakeup {
    pub(crate) fn parse(mut bytes: &[u8], time_ns: u64) -> Option<raw::Wakeup> {
        let mut word = || bytes.try_get_u32_le().ok();
        let (tid, is_new, kind, waker_pid, waker_tid, delay_ns) =
            (word()?, word()?, word()?, word()?, word()?, word()?);
        let name_bytes = offset_of!(Self, file) - offset_of!(Self, waker_name);
        let (name, file) = bytes.split_at_checked(name_bytes).unwrap_or_default();
        let text = |text| CStr::from_bytes_until_nul(text).unwrap_or_default().to_bytes().to_vec();
        Some(raw::Wakeup {
            time_ns,
            tid,
            is_new: is_new != 0,
            waker_kind: kind as i32,
            waker_pid,
            waker_tid,
            waker_name: text(name),
            file: text(file),
            delay_ns,
        })
    }
}

/// `struct wait_site`, which is also how a `struct waiter` starts.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct WaitSite {
    pub(crate) tid: u32,
    pub(crate) site: u32,
}

impl WaitSite {
    pub(crate) fn parse(mut bytes: &[u8]) -> Option<Self> {
        Some(Self { tid: bytes.try_get_u32_le().ok()?, site: bytes.try_get_u32_le().ok()? })
    }
}

/// `struct stack_owner`.
#[repr(C)]
pub(crate) struct StackOwner {
    pub(crate) wakes: u32,
    pub(crate) lends_to: u32,
}

impl StackOwner {
    pub(crate) fn parse(mut bytes: &[u8]) -> Option<Self> {
        Some(Self { wakes: bytes.try_get_u32_le().ok()?, lends_to: bytes.try_get_u32_le().ok()? })
    }
}

/// `struct missed_thread`.
#[repr(C)]
pub(crate) struct MissedThread {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) cpu_ns: u64,
    pub(super) name: [u8; 16],
    pub(super) process_name: [u8; 16],
}

impl MissedThread {
    pub(super) fn parse(mut bytes: &[u8]) -> Option<Self> {
        let (pid, tid) = (bytes.try_get_u32_le().ok()?, bytes.try_get_u32_le().ok()?);
        let cpu_ns = bytes.try_get_u64_le().ok()?;
        let &[name, process_name] = bytes.as_chunks().0 else { return None };
        Some(Self { pid, tid, cpu_ns, name, process_name })
    }

    /// Its own name, and that of its process.
    pub(crate) fn names(&self) -> [Vec<u8>; 2] {
        [self.name, self.process_name]
            .map(|name| name.into_iter().take_while(|&it| it != 0).collect())
    }
}

/// `struct thread_registers`, and the `struct kernel_chain` that follows it.
#[repr(C)]
pub(crate) struct ThreadRegisters {
    pub(crate) tid: u32,
    pub(crate) is_32_bit: u32,
    pub(crate) values: [u64; 33],
    pub(crate) kernel_chain: [u64; 34],
}

impl ThreadRegisters {
    /// Reads one after the other.
    pub(crate) fn parse_all(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.chunks_exact(size_of::<Self>()).map(|mut bytes| Self {
            tid: bytes.get_u32_le(),
            is_32_bit: bytes.get_u32_le(),
            values: std::array::from_fn(|_| bytes.get_u64_le()),
            kernel_chain: std::array::from_fn(|_| bytes.get_u64_le()),
        })
    }
}
