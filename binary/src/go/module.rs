//! Finds Go's tables in a stripped binary, through the record by which the runtime finds them.

use memchr::memmem;

use super::Go;
use super::table::Table;
use crate::LinkAddress;
use crate::image::{Image, word};
use crate::relocations;

/// The word of `runtime.moduledata` that has the start of the code.
const TEXT_WORD: usize = 22;
/// The words among which it has the start of the functions' extra data. Which one changes from
/// release to release, with no mark in the file.
const DATA_WORDS: std::ops::Range<usize> = 38..48;
/// Functions whose inlined calls must make sense before one of those words is believed.
const WITNESSES: usize = 32;
/// Places that look like the start of the table and are tried.
const CANDIDATES: usize = 16;

pub(super) fn find(image: &Image) -> Option<Go> {
    if let Some(section) =
        [".gopclntab", ".data.rel.ro.gopclntab"].iter().find_map(|it| image.section(it))
    {
        return describe(image, section.address, true);
    }
    // Another linker merges the table into a section of its own, where only its magic marks it.
    if !image.has_go_note() && !image.has_section(".go.buildinfo") {
        return None;
    }
    let starts = occurrences(image, b"\xff\xff\xff\0\0").map(|at| LinkAddress(at.wrapping_sub(1)));
    let tables = starts.filter(|&start| Table::parse(image.bytes_at(start)).is_some());
    tables.take(CANDIDATES).find_map(|address| describe(image, address, false))
}

/// The addresses at which `pattern` is loaded. Data comes last in a file, so this starts there.
fn occurrences<'a>(image: &'a Image, pattern: &'a [u8]) -> impl Iterator<Item = u64> {
    image.segments().rev().take(CANDIDATES).flat_map(move |(range, _)| {
        let found = memmem::find_iter(image.bytes_at(LinkAddress(range.start)), pattern);
        found.map(move |at| range.start.wrapping_add(at as u64))
    })
}

/// `is_certain` says that the table at `address` is this program's even if no module refers to it.
fn describe(image: &Image, address: LinkAddress, is_certain: bool) -> Option<Go> {
    let table = Table::parse(image.bytes_at(address))?;
    let Some(words) = module_words(image, &table, address.0) else {
        let text = Some(table.text).filter(|&text| text != 0 && is_certain)?;
        return Some(Go { table: address, text, data: None });
    };
    let is_data = |address: &LinkAddress| {
        let data = image.bytes_at(*address);
        let witnesses = table.functions().filter(|it| it.inline_tree().is_some());
        let first_calls = witnesses.take(WITNESSES).map(|function| function.inlined(data, 0));
        // Zeros would pass for calls too, but all at the same place.
        let sites: Option<Vec<_>> = first_calls.map(|call| Some(call?.site)).collect();
        sites.is_some_and(|sites| sites.iter().any(|&site| site != 0))
    };
    let data = words[DATA_WORDS].iter().map(|&word| LinkAddress(word)).find(is_data);
    Some(Go { table: address, text: words[TEXT_WORD], data })
}

/// The first words of the module record, which starts with the addresses of the table and of the
/// names in it.
fn module_words(image: &Image, table: &Table<'_>, address: u64) -> Option<[u64; DATA_WORDS.end]> {
    let size = if table.is_64_bit { 8 } else { 4 };
    let start = [address, address.wrapping_add(table.names_offset)];
    let read = |module: u64| {
        let bytes = image.bytes_at(LinkAddress(module));
        std::array::from_fn(|index| word(bytes, index * size, table.is_64_bit).unwrap_or(0))
    };
    let pattern: Vec<u8> =
        start.iter().flat_map(|it| it.to_le_bytes().into_iter().take(size)).collect();
    if let Some(module) = occurrences(image, &pattern).next() {
        return Some(read(module));
    }

    // lld leaves zeros in place of the pointers of a position-independent program.
    let pointers =
        || relocations::of_data(image).filter_map(|it| Some((it.slot, it.addend(image)?)));
    let relocated = |module: u64| {
        let mut words: [u64; DATA_WORDS.end] = read(module);
        for (slot, value) in pointers() {
            if let Some(word) = words.get_mut(slot.wrapping_sub(module) as usize / size) {
                *word = value;
            }
        }
        words
    };
    let modules = pointers().filter(|&(_, value)| value == address).take(CANDIDATES);
    modules.map(|(slot, _)| relocated(slot)).find(|words| words.starts_with(&start))
}
