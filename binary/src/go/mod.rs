//! Names and frames of Go code, from the tables that even a stripped Go program keeps.

mod module;
mod table;

use perfpipe_formats::limits::INLINE_DEPTH;

use super::demangle::text;
use super::{GoFrame, Image, Names, SourceLocation, Symbol};
use crate::LinkAddress;
use table::{Function, Table};

const TOP_FRAME: u8 = 1;
const WRITES_SP: u8 = 2;

/// Where the tables of a program built by Go 1.18 or later are.
pub(super) struct Go {
    table: LinkAddress,
    /// The address that the table's offsets count from.
    text: u64,
    /// The functions' extra data, which has the inlined calls.
    data: Option<LinkAddress>,
}

impl Go {
    pub(super) fn find(image: &Image) -> Option<Self> {
        module::find(image)
    }

    pub(super) fn symbols<'a>(&'a self, image: &'a Image) -> impl Iterator<Item = Symbol> {
        let functions = self.table(image).into_iter().flat_map(Table::functions);
        functions.filter_map(|function| self.describe(&function))
    }

    pub(super) fn symbol(&self, image: &Image, address: u64) -> Option<Symbol> {
        self.describe(&self.function(image, address)?.0)
    }

    pub(super) fn frame(&self, image: &Image, address: u64) -> Option<GoFrame> {
        let (function, offset) = self.function(image, address)?;
        let flags = function.flags()?;
        Some(GoFrame {
            sp_delta: function.sp_delta(offset)?,
            is_top: flags & TOP_FRAME != 0,
            writes_sp: flags & WRITES_SP != 0,
            start: self.start(&function),
        })
    }

    pub(super) fn names(&self, image: &Image, address: u64, inline: bool) -> Option<Names> {
        let (function, mut offset) = self.function(image, address)?;
        let location = |name, offset| SourceLocation {
            function: text(name),
            file: function.file(offset).map(text),
            line: function.line(offset).unwrap_or(0),
        };
        let data = self.data.map_or(&[][..], |data| image.bytes_at(data));
        let mut locations = Vec::new();
        for _ in 1..INLINE_DEPTH {
            let call = function.inlined_at(offset).and_then(|it| function.inlined(data, it));
            let Some(call) = call else { break };
            locations.extend(inline.then(|| location(call.name, offset)));
            offset = call.site;
        }
        locations.push(location(function.name()?, offset));
        locations.reverse();
        Some(Names { start: self.start(&function), locations, is_merged: false })
    }

    fn table<'a>(&self, image: &'a Image) -> Option<Table<'a>> {
        Table::parse(image.bytes_at(self.table))
    }

    /// The function at `address`, and the offset into it.
    fn function<'a>(&self, image: &'a Image, address: u64) -> Option<(Function<'a>, u32)> {
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        let function = self.table(image)?.function_at(offset)?;
        let into = offset - function.code.start;
        // Padding has no frame, and neither has C code that Go's linker took in.
        function.sp_delta(into).map(|_| (function, into))
    }

    fn start(&self, function: &Function<'_>) -> LinkAddress {
        LinkAddress(self.text.wrapping_add(function.code.start.into()))
    }

    fn describe(&self, function: &Function<'_>) -> Option<Symbol> {
        let (start, size) = (self.start(function), function.code.len() as u64);
        Some(Symbol { start, size, name: text(function.name()?) })
    }
}
