//! Finds the dynamic symbol table of a file that has lost its section headers.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::GnuHashTable;

use super::layout::Layout;
use super::{array, word};

/// Entries of the dynamic segment that are read. Real files have a few dozen.
const ENTRIES: usize = 4096;

/// Adds `.dynsym` and `.dynstr` as the dynamic segment at `address` describes them.
pub(super) fn add_sections(layout: &mut Layout, file: &[u8], address: u64) -> Option<()> {
    if layout.has_section(".dynsym") {
        return None;
    }
    let is_64_bit = layout.is_64_bit;
    let (word_size, symbol_size) = if is_64_bit { (8, 24) } else { (4, 16) };
    let entries = layout.bytes_at(file, address).chunks_exact(2 * word_size).take(ENTRIES);
    let entries = entries
        .map_while(|it| Some((word(it, 0, is_64_bit)?, word(it, word_size, is_64_bit)?)))
        .take_while(|&(tag, _)| tag != 0);
    let value = |wanted: elf::DynamicTag| {
        entries.clone().find_map(|(tag, value)| (tag == wanted.0 as u64).then_some(value))
    };

    // Only the hash tables tell how many symbols there are.
    let count = match value(elf::DT_HASH) {
        Some(hash) => u32::from_le_bytes(array(layout.bytes_at(file, hash), 4)?),
        None => gnu_hash_count(layout.bytes_at(file, value(elf::DT_GNU_HASH)?), is_64_bit)?,
    };
    layout.add_section(file, ".dynsym", value(elf::DT_SYMTAB)?, u64::from(count) * symbol_size);
    layout.add_section(file, ".dynstr", value(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?);
    Some(())
}

fn gnu_hash_count(table: &[u8], is_64_bit: bool) -> Option<u32> {
    match is_64_bit {
        true => GnuHashTable::<FileHeader64<LE>>::parse(LE, table).ok()?.symbol_table_length(LE),
        false => GnuHashTable::<FileHeader32<LE>>::parse(LE, table).ok()?.symbol_table_length(LE),
    }
}
