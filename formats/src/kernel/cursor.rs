//! Takes numbers and strings from the front of a record.

use super::Malformed;

pub(super) struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub(super) fn after_words(mut self, count: u64) -> Result<Self, Malformed> {
        self.words(count).map(drop)?;
        Ok(self)
    }

    pub(super) fn remaining(&self) -> usize {
        self.0.len()
    }

    pub(super) fn bytes(&mut self, length: u64) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(length).map_err(|_| Malformed::Short)?;
        self.0.split_off(..length).ok_or(Malformed::Short)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Malformed::Short)?;
        self.0 = rest;
        Ok(*array)
    }

    pub(super) fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_le_bytes)
    }

    pub(super) fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_le_bytes)
    }

    /// The next word if the record has this field.
    pub(super) fn u64_if(&mut self, present: bool) -> Result<Option<u64>, Malformed> {
        present.then(|| self.u64()).transpose()
    }

    pub(super) fn words(
        &mut self,
        count: u64,
    ) -> Result<impl ExactSizeIterator<Item = u64> + use<'a>, Malformed> {
        let bytes = self.bytes(count.saturating_mul(8))?;
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)))
    }

    /// What is left, up to its first zero byte.
    pub(super) fn string(self) -> &'a [u8] {
        &self.0[..memchr::memchr(0, self.0).unwrap_or(self.0.len())]
    }
}
