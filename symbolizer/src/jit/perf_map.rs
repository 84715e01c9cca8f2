//! Perf maps: lines of `START SIZE name`, with the numbers in hexadecimal.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use perfpipe_formats::limits::NAME_BYTES;
use perfpipe_formats::lines::gunzipped;

use super::function::{Function, Update};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// The most that a compressed map may hold.
const UNPACKED_BYTES: u64 = 256 << 20;

/// A map is still growing when it is read, so its bytes come in pieces that end anywhere.
pub(super) struct Decoder {
    text: encoding_rs::Decoder,
    /// The last line so far, which has no end yet.
    unfinished: String,
    lines: u64,
    /// The whole file so far, if it is compressed.
    packed: Option<Vec<u8>>,
}

impl Default for Decoder {
    fn default() -> Self {
        let (text, unfinished) = (Encoding::new_decoder(UTF_8), String::new());
        Self { text, unfinished, lines: 0, packed: None }
    }
}

impl Decoder {
    pub(super) fn decode(&mut self, bytes: &[u8]) -> Update {
        if self.lines == 0 && self.unfinished.is_empty() && bytes.starts_with(GZIP_MAGIC) {
            self.packed.get_or_insert_default();
        }
        let Some(packed) = &mut self.packed else { return self.decode_text(bytes) };
        packed.extend_from_slice(&bytes[..bytes.len().min(UNPACKED_BYTES as usize - packed.len())]);
        let mut text = Vec::new();
        match gunzipped(&packed[..]).and_then(|it| it.take(UNPACKED_BYTES).read_to_end(&mut text)) {
            Ok(_) => Self::default().decode_text(&text),
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Update::default(),
            Err(error) => {
                Update { trouble: Some(format!("its perf map: {error}")), ..Update::default() }
            }
        }
    }

    fn decode_text(&mut self, bytes: &[u8]) -> Update {
        let mut text = std::mem::take(&mut self.unfinished);
        text.reserve(self.text.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
        let _ = self.text.decode_to_string(bytes, &mut text, false);
        let (whole, unfinished) = text.split_at(text.rfind('\n').map_or(0, |end| end + 1));
        let mut update = Update::default();
        for line in whole.lines().map(str::trim) {
            self.lines += 1;
            match parse(line) {
                Some(function) => update.functions.push(function),
                None if line.is_empty() || line.starts_with('#') || update.trouble.is_some() => {}
                None => {
                    let number = self.lines;
                    update.trouble =
                        Some(format!("line {number} of its perf map is not `START SIZE name`"));
                }
            }
        }
        // A file may lack its last newline. If more of the line comes, it replaces this.
        let last = parse(unfinished.trim());
        update.ends_in_mid_line = last.is_some();
        update.functions.extend(last);
        self.unfinished = unfinished[..unfinished.floor_char_boundary(NAME_BYTES)].to_owned();
        update
    }
}

fn parse(line: &str) -> Option<Function> {
    fn number(text: &str) -> Option<(u64, &str)> {
        let (digits, rest) = text.split_once(char::is_whitespace)?;
        let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
        Some((u64::from_str_radix(digits, 16).ok()?, rest.trim_start()))
    }
    let (start, rest) = number(line)?;
    let (size, name) = number(rest)?;
    let (end, name) = (start.checked_add(size)?, name.to_owned());
    Some(Function { start, end, name, since_ns: None, lines: Vec::new() })
}
