//! Takes numbers and strings from the front of the structures that perf itself writes.

use crate::limits::NAME_BYTES;

pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn bytes(&mut self, length: impl TryInto<usize>) -> Option<&'a [u8]> {
        self.0.split_off(..length.try_into().ok()?)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes(4)?.first_chunk()?))
    }

    pub(super) fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes(8)?.first_chunk()?))
    }

    /// A string that follows its padded length.
    pub(super) fn string(&mut self) -> Option<String> {
        let length = self.u32()?;
        self.bytes(length).map(text)
    }

    /// A string that ends with a zero byte.
    pub(super) fn terminated(&mut self) -> Option<String> {
        self.bytes(memchr::memchr(0, self.0)? + 1).map(text)
    }

    /// Bytes that follow their length as a word.
    pub(super) fn block(&mut self) -> Option<&'a [u8]> {
        let length = self.u64()?;
        self.bytes(length)
    }
}

/// `bytes` up to their padding.
pub(super) fn unpadded(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(unpadded(&bytes[..bytes.len().min(NAME_BYTES)])).into_owned()
}
