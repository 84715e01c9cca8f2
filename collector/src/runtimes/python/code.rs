//! Decodes what the recipe copies from a code object: its name, its file and its line table.

use perfpipe_formats::raw::ScriptFunction;

use crate::runtimes::recipe::Object;

/// The object's number has the first line, and at these bits the width of each string's characters.
pub(super) const NAME_WIDTH_SHIFT: u32 = 32;
pub(super) const FILE_WIDTH_SHIFT: u32 = 40;

pub(in crate::runtimes) fn function(object: &Object, minor: u8) -> Option<ScriptFunction> {
    let ([name, file, table, ..], number) = (object.parts(), object.number);
    let mut rows = Rows {
        function: ScriptFunction {
            name: text(name, (number >> NAME_WIDTH_SHIFT) as u8)?,
            file: text(file, (number >> FILE_WIDTH_SHIFT) as u8)?,
            positions: vec![0],
            lines: vec![number as u32],
            ..ScriptFunction::default()
        },
        position: 2,
        line: number as u32,
    };
    match minor {
        ..=9 => rows.of_lnotab(table),
        10 => rows.of_linetable(table),
        11.. => rows.of_locations(table),
    }
    Some(rows.function)
}

/// Characters of one, two or four bytes; a width of 0 is ASCII.
fn text(bytes: &[u8], width: u8) -> Option<String> {
    let character = |bytes: &[u8]| {
        let number = bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    let characters = bytes.chunks_exact(width.max(1).into()).map(character);
    matches!(width, 0 | 1 | 2 | 4).then(|| characters.collect())
}

/// A function's lines, as its table is read.
struct Rows {
    function: ScriptFunction,
    position: u32,
    line: u32,
}

impl Rows {
    /// Gives `line` to the next `bytes` of instructions, and to all later ones for now.
    fn cover(&mut self, bytes: u32, line: u32) {
        if bytes > 0 && self.function.lines.last() != Some(&line) {
            self.function.positions.push(self.position);
            self.function.lines.push(line);
        }
        self.position = self.position.saturating_add(bytes);
    }

    fn advance(&mut self, lines: i32) -> u32 {
        self.line = self.line.wrapping_add_signed(lines);
        self.line
    }

    /// 3.9 has pairs: the bytes until the line changes, and by how much it does.
    fn of_lnotab(&mut self, table: &[u8]) {
        for &[bytes, lines] in table.as_chunks().0 {
            self.cover(bytes.into(), self.line);
            self.advance((lines as i8).into());
        }
        self.cover(1, self.line);
    }

    /// 3.10 has pairs: a number of bytes, and how far their line is from the last, or -128 for none.
    fn of_linetable(&mut self, table: &[u8]) {
        for &[bytes, lines] in table.as_chunks().0 {
            let line = if lines == 0x80 { 0 } else { self.advance((lines as i8).into()) };
            self.cover(bytes.into(), line);
        }
        self.cover(1, 0);
    }

    /// From 3.11 on, only the first byte of an entry has its top bit set. That byte has the entry's
    /// form, and how many instructions it covers.
    fn of_locations(&mut self, table: &[u8]) {
        for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
            let (first, rest) = (entry[0], &entry[1..]);
            let line = match first >> 3 & 15 {
                0..=9 => self.line,
                form @ 10..=12 => self.advance(i32::from(form) - 10),
                13 | 14 => self.advance(signed_varint(rest)),
                _ => 0,
            };
            self.cover(2 * (u32::from(first & 7) + 1), line);
        }
        self.cover(1, 0);
    }
}

/// Six bits in each byte, lowest first, with the seventh set in all but the last. The lowest bit of
/// the result is the sign.
fn signed_varint(bytes: &[u8]) -> i32 {
    let length = bytes.iter().take_while(|&byte| byte & 0x40 != 0).count() + 1;
    let digits = bytes.iter().take(length).rev();
    let number = digits.fold(0u32, |number, byte| number << 6 | u32::from(byte & 0x3f));
    (number >> 1) as i32 * if number & 1 == 1 { -1 } else { 1 }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn strings_of_every_width_are_read() {
        let number = 2 << NAME_WIDTH_SHIFT | 1 << FILE_WIDTH_SHIFT;
        let function =
            function(&Object::of(number, &[b"\xbb\x03f\0", b"caf\xe9.py", b""]), 12).unwrap();
        assert_eq!((&*function.name, &*function.file), ("λf", "café.py"));
        assert_eq!(text(b"\x0d\xf4\x01\0\x00\xd8\0\0", 4).unwrap(), "🐍\u{fffd}");
        assert_eq!(text(b"abc", 3), None);
    }

    #[test]
    fn each_kind_of_table_gives_the_lines_of_its_instructions() {
        let lines = |minor, table: &[u8]| {
            let function = function(&Object::of(100, &[b"f", b"f.py", table]), minor).unwrap();
            [0, 2, 4, 6, 8].map(|position| function.line(position))
        };
        assert_eq!(lines(9, &[0, 1, 4, 0xfe]), [100, 101, 101, 99, 99]);
        assert_eq!(lines(10, &[2, 1, 2, 0x80, 0, 127, 2, 3]), [100, 101, 0, 231, 0]);
        // One line on, no line, and 40 lines back.
        assert_eq!(lines(11, &[0xd8, 4, 9, 0xf8, 0xe8, 0x51, 1]), [100, 101, 0, 61, 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn any_table_gives_ascending_positions(line: u32, table: Vec<u8>, minor in 9..12u8) {
            let function = function(&Object::of(line.into(), &[b"f", b"", &table]), minor).unwrap();
            prop_assert!(function.positions.is_sorted_by(|a, b| a < b));
            prop_assert_eq!(function.positions.len(), function.lines.len());
        }
    }
}
