//! Gets any text through inferno unharmed.
//!
//! Users' text has no control characters by the time that inferno sees it, so two of them can serve
//! as marks, which [`MarkRemover`] takes out of the finished picture.

use std::io::{self, Write};

use perfpipe_formats::folded::frame_name;
use perfpipe_formats::text::printable;
use perfpipe_profile::Resolution;

/// Stands at an end of a name that would be trimmed, or read as a comment or as a weight.
const GUARD: char = '\u{1}';
/// Follows each count, which may have to be brought back to the input's scale.
const AFTER_COUNT: char = '\u{2}';
const BUFFER_BYTES: usize = 256 << 10;

/// A frame's name for a line of inferno's input.
pub(super) fn frame_text(name: &str) -> String {
    let mut text = frame_name(name).into_owned();
    let is_number = |word: &str| word.chars().all(|c| c.is_ascii_digit() || c == '.');
    if text.rsplit_once(char::is_whitespace).is_some_and(|(_, word)| is_number(word)) {
        text.push(GUARD);
    }
    if text.chars().next().is_none_or(|c| c == '#' || c.is_whitespace()) {
        text.insert(0, GUARD);
    }
    text
}

/// The word after each count. The picture's script takes a title's last `(` for the count's.
pub(super) fn count_name(text: &str) -> String {
    format!("{AFTER_COUNT}{}", printable(text).replace('(', "[").replace(')', "]"))
}

/// Text for an XML comment, which can neither hold `--` nor end in `-`.
pub(super) fn comment(text: &str) -> String {
    printable(text).replace("--", "- -").replace("--", "- -") + " "
}

/// Text for a string in the picture's script, which is a CDATA section.
pub(super) fn script_text(text: &str) -> String {
    printable(text).replace("]]>", "]] >")
}

/// Text for a string in the picture's style sheet, which inferno does not escape.
pub(super) fn style_text(text: &str) -> String {
    printable(text).replace(['<', '>', '&'], "")
}

/// A buffer for the picture that takes the marks out.
pub(super) struct MarkRemover<W> {
    output: W,
    resolution: Resolution,
    buffer: Vec<u8>,
}

impl<W: Write> MarkRemover<W> {
    pub(super) fn new(output: W, resolution: Resolution) -> Self {
        Self { output, resolution, buffer: Vec::new() }
    }

    /// Rewrites the count at the end of the buffer, which a space follows.
    fn rescale_count(&mut self) {
        let Resolution(places) = self.resolution;
        let Some(open) = self.buffer.iter().rposition(|&byte| byte == b'(') else { return };
        let digits = self.buffer.drain(open + 1..).filter(u8::is_ascii_digit).map(char::from);
        let zeros = "0".repeat(places.unsigned_abs() as usize);
        let digits = digits.collect::<String>();
        let digits = if places < 0 { digits + &zeros } else { zeros + &digits };
        let (whole, fraction) = digits.split_at(digits.len() - places.max(0) as usize);
        let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty());
        let groups: Vec<_> = whole.unwrap_or("0").as_bytes().rchunks(3).rev().collect();
        self.buffer.extend(groups.join(&b','));
        let fraction = format!(".{fraction}");
        self.buffer.extend(fraction.trim_end_matches('0').trim_end_matches('.').bytes());
        self.buffer.push(b' ');
    }
}

impl<W: Write> Write for MarkRemover<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A tag never starts between a count and its mark.
        if self.buffer.len() >= BUFFER_BYTES && bytes.starts_with(b"<") {
            self.flush()?;
        }
        let mut rest = bytes;
        while let Some(at) =
            rest.iter().position(|&byte| byte == GUARD as u8 || byte == AFTER_COUNT as u8)
        {
            self.buffer.extend_from_slice(&rest[..at]);
            if rest[at] == AFTER_COUNT as u8 && self.resolution != Resolution(0) {
                self.rescale_count();
            }
            rest = &rest[at + 1..];
        }
        self.buffer.extend_from_slice(rest);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.write_all(&self.buffer)?;
        self.buffer.clear();
        self.output.flush()
    }
}
