//! Reads numbers and text from a virtual machine's memory. Any read may fail, or give nonsense.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::sys::memory::ProcessMemory;

/// The memory of one process.
pub(in crate::runtimes) trait Memory {
    /// Fills all of `buffer`, or fails.
    fn fill(&self, address: u64, buffer: &mut [u8]) -> Option<()>;

    /// The little-endian number of `size` bytes, at most 8, at `base + offset`.
    fn number(&self, base: u64, offset: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.fill(base.checked_add(offset)?, &mut bytes[..size])?;
        Some(u64::from_le_bytes(bytes))
    }

    fn word(&self, base: u64, offset: u64) -> Option<u64> {
        self.number(base, offset, 8)
    }

    /// The `length` bytes at `address`, unless that is more than `limit`.
    fn block(&self, address: u64, length: u64, limit: u64) -> Option<Block> {
        let mut bytes = vec![0; (length <= limit).then_some(length as usize)?];
        (length == 0 || self.fill(address, &mut bytes).is_some()).then_some(Block(bytes))
    }

    /// The bytes from `address` to the end of its page, or the first `limit` of them.
    fn rest_of_page(&self, address: u64, limit: u64) -> Option<Block> {
        self.block(address, limit.min(4096 - address % 4096), limit)
    }

    /// The text at `address` up to a zero byte, if that is short enough for an identifier.
    fn c_string(&self, address: u64) -> Option<String> {
        const LONGEST: u64 = 128;
        let Block(mut bytes) = self.rest_of_page(address, LONGEST)?;
        if !bytes.contains(&0) {
            bytes.extend(self.rest_of_page(address.checked_add(bytes.len() as u64)?, LONGEST)?.0);
        }
        Some(std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?.to_owned())
    }
}

/// A process's memory, of which only so much may be read. A read costs 1, and 1 more for each KiB.
#[derive(Clone)]
pub(in crate::runtimes) struct Metered {
    pub(super) process: ProcessMemory,
    /// Shared by all clones.
    pub(super) credit: Arc<AtomicU64>,
}

impl Memory for Metered {
    fn fill(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let left = self.credit.load(Relaxed).saturating_sub(1 + buffer.len() as u64 / 1024);
        self.credit.store(left, Relaxed);
        (left > 0 && self.process.read(address, buffer).is_ok()).then_some(())
    }
}

/// A copy of some memory, such as the fields of one object.
#[derive(Clone, Default, PartialEq, Eq)]
pub(in crate::runtimes) struct Block(pub(in crate::runtimes) Vec<u8>);

impl Memory for Block {
    fn fill(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        buffer.copy_from_slice(self.0.get(usize::try_from(address).ok()?..)?.get(..buffer.len())?);
        Some(())
    }
}

impl Block {
    /// The number of `size` bytes at `offset`.
    pub(in crate::runtimes) fn field(&self, offset: u64, size: usize) -> Option<u64> {
        self.number(0, offset, size)
    }
}
