//! Reads numbers and strings from a file's bytes, at offsets that cannot be trusted.

/// `size` bytes at `offset`, both of which come from a file.
pub(crate) fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

/// The `N` bytes at `offset`, for `from_le_bytes`.
pub(crate) fn array<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// The pointer-sized number at `offset`.
pub(crate) fn word(bytes: &[u8], offset: usize, is_64_bit: bool) -> Option<u64> {
    match is_64_bit {
        true => array(bytes, offset).map(u64::from_le_bytes),
        false => array(bytes, offset).map(|word| u32::from_le_bytes(word).into()),
    }
}

/// The NUL-terminated string at `offset`, cut at the limit on names.
pub(crate) fn string_at(bytes: &[u8], offset: usize) -> &[u8] {
    let rest = bytes.get(offset..).unwrap_or_default();
    let rest = &rest[..rest.len().min(perfpipe_formats::limits::NAME_BYTES)];
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}
