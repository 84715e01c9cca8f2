//! Names code and data from a binary's ELF symbol tables, wherever they are kept.

mod index;
mod lookup;
mod plt;
mod table;

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::demangle::demangle;
use super::image::{Image, array};
use super::{Symbol, lock};
use crate::LinkAddress;
use index::{Index, Indexed};
pub(super) use table::{Entry, Role, Table, TableKind};

/// A table, and its indexes once they are needed.
struct Source {
    image: Arc<Image>,
    kind: TableKind,
    code: OnceLock<Index>,
    data: OnceLock<Index>,
    /// Demangled names, by their symbol's number. Demangling costs more than finding the symbol.
    names: Mutex<FxHashMap<usize, Box<str>>>,
}

impl Source {
    fn table(&self) -> Table<'_> {
        Table::new(&self.image, self.kind)
    }

    fn symbol(&self, entry: Entry) -> Symbol {
        let known = lock(&self.names).get(&entry.index).map(|name| name.to_string());
        let name = known.unwrap_or_else(|| {
            let name = demangle(self.table().name(&entry));
            lock(&self.names).insert(entry.index, name.as_str().into());
            name
        });
        Symbol { start: LinkAddress(entry.start), size: entry.size, name }
    }
}

pub(super) struct Symbols {
    image: Arc<Image>,
    /// In the order in which they are asked.
    sources: Vec<Source>,
}

impl Symbols {
    /// `full` has the whole `.symtab` of `image`. `rest`, from MiniDebugInfo, has only the
    /// functions that are not exported, private aliases among them, so it comes last.
    pub(super) fn new(image: Arc<Image>, full: Option<Arc<Image>>, rest: Option<Image>) -> Self {
        let tables = [
            (full, TableKind::Full),
            (Some(image.clone()), TableKind::Dynamic),
            (rest.map(Arc::new), TableKind::Full),
        ];
        let sources = tables.into_iter().filter_map(|(image, kind)| {
            let (code, data, names) = Default::default();
            Some(Source { image: image?, kind, code, data, names })
        });
        Self { sources: sources.collect(), image }
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = Table<'_>> {
        self.sources.iter().map(Source::table)
    }

    /// The function or stub at `address` whose end is known.
    pub(super) fn bounded(&self, address: u64) -> Option<Symbol> {
        self.sized(address).or_else(|| self.stub(address))
    }

    /// The function whose size covers `address`.
    fn sized(&self, address: u64) -> Option<Symbol> {
        self.code().find_map(|(source, index)| Some(source.symbol(index.covering(address)?)))
    }

    /// The start and the sorted names of the code at `address`, if a compiler or a linker has merged
    /// identical functions there.
    ///
    /// Nothing marks those apart from a function's aliases. But mangled names that demangle
    /// differently are different functions, and plain ones may be if the linker can fold code.
    pub(crate) fn twins(&self, address: u64) -> Option<(LinkAddress, Vec<String>)> {
        let (source, entries) = self.code().find_map(|(source, index)| {
            let entries: Vec<_> = index.all_covering(address)?.collect();
            (!entries.is_empty()).then_some((source, entries))
        })?;
        let start = entries.iter().map(|entry| entry.start).max().filter(|_| entries.len() > 1)?;
        let table = source.table();
        let is_twin = |entry: &Entry| {
            let name = table.name(entry);
            (entry.start, entry.role) == (start, Role::Function)
                && !table.is_old_version(entry)
                && !name.ends_with(b".localalias")
                && (name.starts_with(b"_Z")
                    || name.starts_with(b"_R")
                    || !table.looks_like_alias(entry) && linker_can_fold(&source.image))
        };
        let twins = entries.into_iter().filter(is_twin);
        let mut names: Vec<_> = twins.map(|entry| source.symbol(entry).name).collect();
        names.sort_unstable();
        names.dedup();
        (names.len() > 1).then_some((LinkAddress(start), names))
    }

    /// The symbol without a size that `address` belongs to. It reaches to the next symbol, the
    /// next function in the unwind table or the end of the section.
    pub(super) fn unsized_label(&self, address: u64) -> Option<Symbol> {
        let section = self.image.code_around(address)?;
        let before = self.code().filter_map(|(source, it)| Some((source, it.before(address)?)));
        let (source, entry) = before.min_by_key(|(_, it)| (Reverse(it.start), it.size == 0))?;
        let is_inside_function = || self.code().any(|(_, it)| it.covering(entry.start).is_some());
        if entry.size != 0 || entry.start < section.start || is_inside_function() {
            return None;
        }
        let ends = self.code().filter_map(|(_, index)| index.after(entry.start));
        let end = ends.chain(next_unwound(&self.image, entry.start)).fold(section.end, u64::min);
        (address < end).then(|| Symbol { size: end - entry.start, ..source.symbol(entry) })
    }

    /// The variable whose size covers `address`.
    pub(super) fn variable(&self, address: u64) -> Option<Symbol> {
        self.sources.iter().find_map(|source| {
            let table = source.table();
            let index = || Index::new(table, self.span(false), |role| role == Role::Variable);
            Some(source.symbol(source.data.get_or_init(index).of(table).covering(address)?))
        })
    }

    /// The address of the symbol whose name in the table is `name`.
    pub(super) fn address_of(&self, name: &str) -> Option<u64> {
        self.tables().find_map(|table| {
            let defined = table.entries().filter(|entry| entry.role != Role::Other);
            let named = defined.filter(|entry| table.name(entry) == name.as_bytes());
            named.min_by_key(|entry| table.rank(entry)).map(|entry| entry.start)
        })
    }

    fn code(&self) -> impl Iterator<Item = (&Source, Indexed<'_>)> {
        self.sources.iter().map(|source| {
            let table = source.table();
            let index = || Index::new(table, self.span(true), Role::is_code);
            (source, source.code.get_or_init(index).of(table))
        })
    }

    /// From the lowest address of the segments to the highest.
    fn span(&self, only_code: bool) -> Range<u64> {
        let segments = self.image.segments().filter(|&(_, is_code)| is_code || !only_code);
        let ranges = segments.map(|(range, _)| range);
        ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }
}

/// Whether lld, mold or gold linked `image`. GNU ld merges no functions.
fn linker_can_fold(image: &Image) -> bool {
    let mut comments = image.contents(".comment").split(|&byte| byte == 0);
    image.has_section(".note.gnu.gold-version")
        || comments.any(|it| it.starts_with(b"Linker: ") || it.starts_with(b"mold "))
}

/// The first function after `address` in the sorted table of `.eh_frame_hdr`.
fn next_unwound(image: &Image, address: u64) -> Option<u64> {
    /// Version 1 with the encodings that every linker writes: 32-bit offsets and a 32-bit count.
    const USUAL: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let header = image.section(".eh_frame_hdr").filter(|it| it.bytes.starts_with(&USUAL))?;
    let count = u32::from_le_bytes(array(header.bytes, 8)?) as usize;
    let rows = header.bytes[12..].as_chunks::<8>().0.get(..count)?;
    let start = |&[a, b, c, d, ..]: &[u8; 8]| {
        header.address.0.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into())
    };
    rows.get(rows.partition_point(|row| start(row) <= address)).map(start)
}
