//! Reads a sample's copy of the stack.

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{Region, Sample};

/// The stack memory of one sample.
pub(super) struct Memory<'a> {
    regions: &'a [Region],
    /// The region that served the last read, and is likely to serve the next.
    start: u64,
    bytes: &'a [u8],
    is_full: bool,
}

impl<'a> Memory<'a> {
    pub(super) fn new(sample: &'a Sample) -> Self {
        Self { regions: &sample.stack, start: 0, bytes: &[], is_full: sample.stack_full }
    }

    /// The little-endian number of `size` bytes, at most 8, at `address`.
    #[inline(always)]
    pub(super) fn read(&mut self, address: u64, size: u8) -> Result<u64, StackEnd> {
        let rest = self.bytes.get(address.wrapping_sub(self.start) as usize..);
        match rest.and_then(<[u8]>::first_chunk) {
            Some(&word) if size == 8 => Ok(u64::from_le_bytes(word)),
            _ => self.search(address, size),
        }
    }

    #[inline(never)]
    fn search(&mut self, address: u64, size: u8) -> Result<u64, StackEnd> {
        let size = usize::from(size.min(8));
        let within = |start: u64, bytes: &'a [u8]| {
            bytes.get(address.wrapping_sub(start) as usize..)?.get(..size)
        };
        let bytes = within(self.start, self.bytes).or_else(|| {
            self.regions.iter().find_map(|region| {
                let bytes = within(region.address, &region.bytes)?;
                (self.start, self.bytes) = (region.address, &region.bytes);
                Some(bytes)
            })
        });
        let mut word = [0; 8];
        word[..size].copy_from_slice(bytes.ok_or_else(|| self.why_missing(address))?);
        Ok(u64::from_le_bytes(word))
    }

    fn why_missing(&self, address: u64) -> StackEnd {
        match self.regions.last() {
            Some(last) if self.is_full && address >= last.address => StackEnd::CopyFull,
            _ => StackEnd::CopyShort,
        }
    }
}
