//! Reads the name, the file and the lines of a Java method.

use perfpipe_formats::raw::{VmBytecodes, VmLocation};

use super::compressed::Stream;
use super::layout::{FileIndex, Layout};
use crate::runtimes::vm::Memory;

const LONGEST_NAME: u64 = 4096;
/// A line for each of a method's 65,535 bytes would take less.
const LONGEST_LINE_TABLE: u64 = 1 << 18;
/// The flag of a `ConstMethod` that has a line table.
const HAS_LINES: u64 = 1;

/// A `Method`, as much of it as tells it from another that gets its address.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Method {
    pub(super) address: u64,
    name: String,
    pool: u64,
    class: u64,
    bytecodes: u64,
    length: u64,
    /// The size of what follows the bytecodes, if that starts with a line table.
    table_bytes: u64,
}

impl Method {
    /// `address` may be anything.
    pub(super) fn read(memory: &impl Memory, layout: &Layout, address: u64) -> Option<Self> {
        let at = &layout.method;
        let constant = memory.word(address, at.const_method)?;
        let fields = memory.block(constant, at.const_method_bytes, 256)?;
        let (pool, length) = (fields.field(at.constants, 8)?, fields.field(at.code_size, 2)?);
        let total_bytes = 8 * fields.field(at.total_words, 4)?;
        let rest = total_bytes.checked_sub(at.const_method_bytes + length)?;
        let class = memory.word(pool, at.pool_holder)?;
        let class_name = symbol(memory, layout, memory.word(class, at.class_name)?)?;
        let name = constant_text(memory, layout, pool, fields.field(at.name_index, 2)?)?;
        Some(Self {
            address,
            name: format!("{}.{name}", stable(&class_name).replace('/', ".")),
            pool,
            class,
            bytecodes: constant.checked_add(at.const_method_bytes)?,
            length,
            table_bytes: if fields.field(at.flags, 1)? & HAS_LINES == 0 { 0 } else { rest },
        })
    }

    pub(super) fn describe(&self, memory: &impl Memory, layout: &Layout) -> Option<VmBytecodes> {
        let table = self.bytecodes.checked_add(self.length)?;
        let table = memory.block(table, self.table_bytes.min(LONGEST_LINE_TABLE), u64::MAX)?;
        let mut lines: Vec<_> = Stream::new(&table.0, layout.version).lines().collect();
        lines.sort_by_key(|[offset, _]| *offset);
        let (file, line) = (self.file(memory, layout), lines.first().map_or(0, |[_, line]| *line));
        Some(VmBytecodes {
            function: Some(VmLocation { name: self.name.clone(), file: file?, line }),
            start: self.bytecodes,
            length: self.length as u32,
            lines: lines.into_flattened(),
            ..VmBytecodes::default()
        })
    }

    /// The source file, below the folders of its package; empty if the class names none.
    fn file(&self, memory: &impl Memory, layout: &Layout) -> Option<String> {
        let index = match layout.method.file_index {
            FileIndex::InPool(offset) => memory.number(self.pool, offset, 2)?,
            FileIndex::InClass(offset) => memory.number(self.class, offset, 2)?,
        };
        let Some(file) = constant_text(memory, layout, self.pool, index).filter(|_| index != 0)
        else {
            return Some(String::new());
        };
        let package = self.name.rsplitn(3, '.').nth(2).map(|package| package.replace('.', "/"));
        Some(package.map_or_else(|| file.clone(), |package| format!("{package}/{file}")))
    }
}

/// Where the bytecode at `offset` of `method` comes from. No offset stands for the method's entry.
pub(super) fn locate(method: &VmBytecodes, offset: Option<u32>) -> Option<VmLocation> {
    let function = method.function.clone()?;
    Some(VmLocation { line: offset.map_or(function.line, |it| method.line_at(it)), ..function })
}

/// A class's name without the numbers that HotSpot gives to generated classes, which differ from
/// run to run: `Main$$Lambda$14+0x0000000800c01200`.
fn stable(class: &str) -> &str {
    let class = class.rsplit_once("+0x").map_or(class, |(name, _)| name);
    let bare = class.trim_end_matches(|c: char| c.is_ascii_digit());
    bare.strip_suffix('$').filter(|name| name.ends_with("$$Lambda")).unwrap_or(class)
}

fn constant_text(memory: &impl Memory, layout: &Layout, pool: u64, index: u64) -> Option<String> {
    let slot = memory.word(pool, layout.method.pool_bytes.checked_add(8 * index)?)?;
    symbol(memory, layout, slot & !1)
}

fn symbol(memory: &impl Memory, layout: &Layout, address: u64) -> Option<String> {
    let (length, body) = (layout.method.symbol_length, layout.method.symbol_body);
    // One read gets nearly every name whole.
    let start = memory.rest_of_page(address, 128)?;
    let length = start.field(length, 2).or_else(|| memory.number(address, length, 2))?;
    let text = start.block(body, length, LONGEST_NAME);
    let text = text.or_else(|| memory.block(address.checked_add(body)?, length, LONGEST_NAME))?;
    decode(text.0).filter(|text| !text.is_empty())
}

/// Java's modified UTF-8 spells a character beyond 16 bits as two surrogates of three bytes each.
fn decode(bytes: Vec<u8>) -> Option<String> {
    let bytes = match String::from_utf8(bytes) {
        Ok(text) => return Some(text),
        Err(error) => error.into_bytes(),
    };
    let characters = bytes.chunk_by(|_, next| next & 0xc0 == 0x80);
    let units = characters.map(|bytes| match *bytes {
        [a @ ..0x80] => Some(a.into()),
        [a @ 0xc0..0xe0, b] => Some(u16::from(a & 0x1f) << 6 | u16::from(b & 0x3f)),
        [a @ 0xe0..0xf0, b, c] => {
            Some(u16::from(a & 0xf) << 12 | u16::from(b & 0x3f) << 6 | u16::from(c & 0x3f))
        }
        _ => None,
    });
    String::from_utf16(&units.collect::<Option<Vec<_>>>()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_classes_lose_their_numbers() {
        assert_eq!(stable("a/Main$$Lambda$14+0x0000000800c01200"), "a/Main$$Lambda");
        assert_eq!(stable("a/Main$$Lambda+0x00007f0000001000"), "a/Main$$Lambda");
        assert_eq!(stable("a/Main$1"), "a/Main$1");
    }

    #[test]
    fn surrogates_make_one_character() {
        let bytes = b"\xc3\xa9\xed\xa0\xb5\xed\xb0\x80x".to_vec();
        assert_eq!(decode(bytes).as_deref(), Some("é𝐀x"));
        assert_eq!(decode(b"\xff\xfe".to_vec()), None);
    }
}
