//! Finds single symbols by name, without the cost of indexing a table.

use std::ops::Range;

use super::table::{Role, Table, TableKind};
use crate::LinkAddress;
use crate::image::Image;

/// A larger `.strtab` is not searched: reading it for every mapped file would take too long.
const LARGEST_STRINGS: usize = 8 << 20;

impl Image {
    /// The addresses of the function or variable `name`, if this file defines it.
    pub fn defined_symbol(&self, name: &str) -> Option<Range<LinkAddress>> {
        self.symbols_starting_with(name).find(|(found, _)| *found == name.as_bytes()).map(|it| it.1)
    }

    /// The exported functions and variables whose names start with `prefix`. It reads only the start
    /// of each name, and so is quick even in the largest files.
    pub fn exports_starting_with<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a [u8], Range<LinkAddress>)> {
        self.entries_starting_with(TableKind::Dynamic, prefix)
    }

    /// The functions and variables of this file whose names start with `prefix`, exported ones
    /// first. One that is in both tables comes twice.
    pub fn symbols_starting_with<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a [u8], Range<LinkAddress>)> {
        let tables = [(TableKind::Dynamic, ".dynstr"), (TableKind::Full, ".strtab")];
        let may_have_it = move |&(kind, section): &(TableKind, &str)| {
            let strings = self.contents(section);
            (kind == TableKind::Dynamic || strings.len() <= LARGEST_STRINGS)
                && memchr::memmem::find(strings, prefix.as_bytes()).is_some()
        };
        let tables = tables.into_iter().filter(may_have_it);
        tables.flat_map(move |(kind, _)| self.entries_starting_with(kind, prefix))
    }

    fn entries_starting_with<'a>(
        &'a self,
        kind: TableKind,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a [u8], Range<LinkAddress>)> {
        let table = Table::new(self, kind);
        let is_wanted = move |it: &_| table.starts_with(it, prefix.as_bytes());
        table.entries().filter(|it| it.role != Role::Other).filter(is_wanted).map(move |it| {
            let end = it.start.saturating_add(it.size);
            (table.name(&it), LinkAddress(it.start)..LinkAddress(end))
        })
    }
}
