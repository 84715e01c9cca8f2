//! Reads a stopped thread's process in few system calls.

use rustc_hash::FxHashMap;

use crate::runtimes::recipe::Memory;
use crate::sys::memory::ProcessMemory;

const BLOCK_BYTES: usize = 512;
/// The most pieces that one call of `process_vm_readv` takes.
const BLOCKS_AT_ONCE: usize = 1024;

/// The blocks of memory that have been read during one stop.
pub(super) struct Blocks {
    memory: ProcessMemory,
    /// By address, where a block is in `bytes`, and whether a read has used it.
    places: FxHashMap<u64, (usize, bool)>,
    bytes: Vec<u8>,
}

impl Blocks {
    pub(super) fn new(tid: u32) -> Self {
        Self { memory: ProcessMemory::new(tid), places: FxHashMap::default(), bytes: Vec::new() }
    }

    /// Starts another stop. A stack changes little, so what the last one used is read at once.
    pub(super) fn renew(&mut self, tid: u32) {
        self.memory = ProcessMemory::new(tid);
        let used = self.places.drain().filter(|(_, (_, is_used))| *is_used);
        let addresses: Vec<u64> = used.map(|(address, _)| address).take(BLOCKS_AT_ONCE).collect();
        self.bytes.resize(addresses.len() * BLOCK_BYTES, 0);
        let read = self.memory.read_blocks(&addresses, &mut self.bytes).unwrap_or(0);
        let places = (0..read / BLOCK_BYTES).map(|index| (index * BLOCK_BYTES, false));
        self.places.extend(addresses.into_iter().zip(places));
    }

    fn block(&mut self, address: u64) -> Option<&[u8]> {
        let start = self.places.get(&address).map(|place| place.0).or_else(|| {
            let mut block = [0; BLOCK_BYTES];
            self.memory.read(address, &mut block).ok()?;
            self.bytes.extend(block);
            Some(self.bytes.len() - BLOCK_BYTES)
        })?;
        self.places.insert(address, (start, true));
        Some(&self.bytes[start..][..BLOCK_BYTES])
    }
}

impl Memory for Blocks {
    fn read(&mut self, mut address: u64, mut bytes: &mut [u8]) -> bool {
        if bytes.len() > 4 * BLOCK_BYTES {
            return self.memory.read(address, bytes).is_ok();
        }
        while !bytes.is_empty() {
            let offset = address as usize % BLOCK_BYTES;
            let Some(block) = self.block(address - offset as u64) else { return false };
            let (part, rest) = bytes.split_at_mut(bytes.len().min(BLOCK_BYTES - offset));
            part.copy_from_slice(&block[offset..][..part.len()]);
            (address, bytes) = (address.wrapping_add(part.len() as u64), rest);
        }
        true
    }
}
