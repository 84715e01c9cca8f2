//! Reads the dynamic segment, which locates the symbols of a file without section headers.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::GnuHashTable;

use super::read::{array, word};

/// Entries of the dynamic segment that are read. Real files have a few dozen.
const ENTRIES: usize = 4096;

/// The bytes from the start of the dynamic segment.
pub(super) struct DynamicSegment<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) is_64_bit: bool,
}

impl DynamicSegment<'_> {
    pub(super) fn value(&self, wanted: elf::DynamicTag) -> Option<u64> {
        let (is_64_bit, word_size) = (self.is_64_bit, if self.is_64_bit { 8 } else { 4 });
        let entries = self.bytes.chunks_exact(2 * word_size).take(ENTRIES);
        entries
            .map_while(|it| Some((word(it, 0, is_64_bit)?, word(it, word_size, is_64_bit)?)))
            .take_while(|&(tag, _)| tag != 0)
            .find_map(|(tag, value)| (tag == wanted.0 as u64).then_some(value))
    }

    /// The name, address and size of `.dynsym` and `.dynstr`. `bytes_at` reads at an address.
    pub(super) fn symbol_sections<'a>(
        &self,
        bytes_at: impl Fn(u64) -> &'a [u8],
    ) -> Option<[(&'static str, u64, u64); 2]> {
        // Only the hash tables tell how many symbols there are.
        let count = match self.value(elf::DT_HASH) {
            Some(hash) => u32::from_le_bytes(array(bytes_at(hash), 4)?),
            None => gnu_hash_count(bytes_at(self.value(elf::DT_GNU_HASH)?), self.is_64_bit)?,
        };
        let symbol_size = if self.is_64_bit { 24 } else { 16 };
        Some([
            (".dynsym", self.value(elf::DT_SYMTAB)?, u64::from(count) * symbol_size),
            (".dynstr", self.value(elf::DT_STRTAB)?, self.value(elf::DT_STRSZ)?),
        ])
    }
}

fn gnu_hash_count(table: &[u8], is_64_bit: bool) -> Option<u32> {
    match is_64_bit {
        true => GnuHashTable::<FileHeader64<LE>>::parse(LE, table).ok()?.symbol_table_length(LE),
        false => GnuHashTable::<FileHeader32<LE>>::parse(LE, table).ok()?.symbol_table_length(LE),
    }
}
