//! Reads `.gopclntab`, the table by which Go's runtime unwinds and names its own stacks.

use std::ops::Range;

use crate::image::{array, string_at, word};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;

/// Which of a function's extra tables by address gives the inlined call there.
const INLINE_INDEX_TABLE: usize = 2;
/// Which of a function's extra data lists its inlined calls.
const INLINE_TREE_DATA: usize = 3;

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    array(bytes, offset).map(u32::from_le_bytes)
}

#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    pub(super) is_1_20: bool,
    pub(super) is_64_bit: bool,
    /// Where code starts, by the header. It is 0 from Go 1.26, and until relocation under lld.
    pub(super) text: u64,
    /// Where the names are, from the start of the table.
    pub(super) names_offset: u64,
    /// The unit of steps in address.
    quantum: u32,
    names: &'a [u8],
    file_offsets: &'a [u8],
    files: &'a [u8],
    values: &'a [u8],
    records: &'a [u8],
    /// For each function, the offsets of its code and its record; then the end of the code.
    index: &'a [[u8; 8]],
}

/// One function. Its addresses are offsets from the start of Go's code.
#[derive(Clone)]
pub(super) struct Function<'a> {
    table: Table<'a>,
    record: &'a [u8],
    pub(super) code: Range<u32>,
}

/// A call that was inlined.
pub(super) struct Inlined<'a> {
    pub(super) name: &'a [u8],
    /// The offset in the function of an instruction whose line is that of the call.
    pub(super) site: u32,
}

impl<'a> Table<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let magic = u32_at(bytes, 0).filter(|it| [MAGIC_1_18, MAGIC_1_20].contains(it))?;
        let [0, 0, quantum @ (1 | 2 | 4), word_size @ (4 | 8)] = array(bytes, 4)? else {
            return None;
        };
        let field = |index| word(bytes, 8 + index * usize::from(word_size), word_size == 8);
        let part = |index| bytes.get(usize::try_from(field(index)?).ok()?..);
        let records = part(7)?;
        Some(Self {
            is_1_20: magic == MAGIC_1_20,
            is_64_bit: word_size == 8,
            text: field(2)?,
            names_offset: field(3)?,
            quantum: quantum.into(),
            names: part(3)?,
            file_offsets: part(4)?,
            files: part(5)?,
            values: part(6)?,
            records,
            index: records.as_chunks().0.get(..=usize::try_from(field(0)?).ok()?)?,
        })
    }

    pub(super) fn functions(self) -> impl Iterator<Item = Function<'a>> {
        (0..self.index.len()).filter_map(move |number| self.function(number))
    }

    pub(super) fn function_at(self, offset: u32) -> Option<Function<'a>> {
        let after = self.index.partition_point(|row| u32_at(row, 0) <= Some(offset));
        self.function(after.checked_sub(1)?).filter(|it| it.code.contains(&offset))
    }

    fn function(self, number: usize) -> Option<Function<'a>> {
        let (row, next) = (self.index.get(number)?, self.index.get(number + 1)?);
        let record = self.records.get(u32_at(row, 4)? as usize..)?;
        Some(Function { table: self, record, code: u32_at(row, 0)?..u32_at(next, 0)? })
    }

    /// The name at `offset`, if one starts there.
    fn name(&self, offset: u32) -> Option<&'a [u8]> {
        let is_start = offset == 0 || self.names.get(offset as usize - 1) == Some(&0);
        Some(string_at(self.names, offset as usize)).filter(|name| is_start && !name.is_empty())
    }

    /// Looks `offset` up in a list of steps in value and in address.
    fn value(&self, list: u32, offset: u32) -> Option<i32> {
        let mut bytes = self.values.get(list as usize..).filter(|_| list != 0)?;
        let (mut value, mut end) = (-1i32, 0u32);
        loop {
            let step = varint(&mut bytes).filter(|&step| step != 0 || end == 0)?;
            value = value.wrapping_add((step >> 1).cast_signed() ^ -(step & 1).cast_signed());
            end = end.checked_add(varint(&mut bytes)?.checked_mul(self.quantum)?)?;
            if offset < end {
                return Some(value);
            }
        }
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let mut value = 0;
    for shift in (0..32).step_by(7) {
        let byte = bytes.split_off_first()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

impl<'a> Function<'a> {
    pub(super) fn name(&self) -> Option<&'a [u8]> {
        self.table.name(u32_at(self.record, 4)?)
    }

    pub(super) fn sp_delta(&self, offset: u32) -> Option<u32> {
        self.table.value(u32_at(self.record, 16)?, offset)?.try_into().ok()
    }

    pub(super) fn file(&self, offset: u32) -> Option<&'a [u8]> {
        let number = usize::try_from(self.table.value(u32_at(self.record, 20)?, offset)?).ok()?;
        let first = u32_at(self.record, 32)? as usize;
        let start = u32_at(self.table.file_offsets, 4 * (first + number))?;
        Some(string_at(self.table.files, start as usize)).filter(|path| !path.is_empty())
    }

    pub(super) fn line(&self, offset: u32) -> Option<u32> {
        self.table.value(u32_at(self.record, 24)?, offset)?.try_into().ok()
    }

    pub(super) fn flags(&self) -> Option<u8> {
        self.record.get(self.fixed_size() - 3).copied()
    }

    /// The number of the innermost inlined call at `offset`.
    pub(super) fn inlined_at(&self, offset: u32) -> Option<usize> {
        let list = u32_at(self.record, self.fixed_size() + 4 * INLINE_INDEX_TABLE)?;
        let list = (self.extra_tables()? > INLINE_INDEX_TABLE).then_some(list)?;
        self.table.value(list, offset)?.try_into().ok()
    }

    /// Where the list of inlined calls is, from the start of all functions' extra data.
    pub(super) fn inline_tree(&self) -> Option<usize> {
        let count = usize::from(*self.record.get(self.fixed_size() - 1)?);
        let at = self.fixed_size() + 4 * (self.extra_tables()? + INLINE_TREE_DATA);
        let offset = u32_at(self.record, at).filter(|&it| count > INLINE_TREE_DATA && it != !0)?;
        Some(offset as usize)
    }

    /// The inlined call with `number`, given all functions' extra `data`.
    pub(super) fn inlined(&self, data: &[u8], number: usize) -> Option<Inlined<'a>> {
        let (size, name_at) = if self.table.is_1_20 { (16, 4) } else { (20, 12) };
        let at = self.inline_tree()? + number * size + name_at;
        let site = u32_at(data, at + 4).filter(|&site| (site as usize) < self.code.len())?;
        Some(Inlined { name: self.table.name(u32_at(data, at)?)?, site })
    }

    fn extra_tables(&self) -> Option<usize> {
        u32_at(self.record, 28).map(|count| count as usize)
    }

    fn fixed_size(&self) -> usize {
        if self.table.is_1_20 { 44 } else { 40 }
    }
}
