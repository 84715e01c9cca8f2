//! What a recipe copies about one function.

pub(super) const PARTS: usize = 8;

/// Pieces of a process's memory as they were at one sample, and a number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Object {
    /// A hash of the contents.
    pub(crate) id: u64,
    /// The id that its machine has forgotten to make room for this one, or 0.
    pub(crate) replaces: u64,
    pub(crate) number: u64,
    /// The length of each part in two bytes, and then the parts.
    pub(crate) bytes: Vec<u8>,
}

impl Object {
    #[cfg(test)]
    pub(crate) fn of(number: u64, parts: &[&[u8]]) -> Self {
        let mut bytes: Vec<u8> =
            parts.iter().flat_map(|it| (it.len() as u16).to_le_bytes()).collect();
        bytes.resize(2 * PARTS, 0);
        bytes.extend(parts.concat());
        Self { number, bytes, ..Self::default() }
    }

    /// The parts in their order. One that is absent, or could not be read, is empty.
    pub(crate) fn parts(&self) -> [&[u8]; PARTS] {
        let (lengths, mut rest) = self.bytes.split_at_checked(2 * PARTS).unwrap_or_default();
        let mut lengths = lengths.as_chunks().0.iter().map(|it| u16::from_le_bytes(*it).into());
        std::array::from_fn(|_| rest.split_off(..lengths.next().unwrap_or(0)).unwrap_or_default())
    }
}
