//! The two ways to say where a byte of a file is, as types that cannot be mixed up, and the address
//! arithmetic that several decoders share.

/// A position in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An address as the linker assigned it, which is how symbols and debug info give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkAddress(pub u64);

/// The page that aarch64's instruction `adrp`, encoded as `word` at `address`, stands for.
pub(crate) fn adrp_page(address: u64, word: u32) -> u64 {
    let pages = (word >> 5 & 0x7_ffff) << 2 | word >> 29 & 3;
    let pages = i64::from((pages << 11).cast_signed() >> 11);
    (address & !0xfff).wrapping_add_signed(pages << 12)
}
