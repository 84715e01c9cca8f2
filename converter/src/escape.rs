//! Escapes the characters that JSON allows in a string but a terminal obeys.

use std::io::{self, Write};

use perfpipe_formats::text::printable;

/// Passes JSON on. Each write must be whole characters, as those of `serde_json` and `write!` are.
pub(crate) struct TerminalSafe<W>(pub(crate) W);

impl<W: Write> Write for TerminalSafe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_ascii() {
            return self.0.write_all(bytes);
        }
        String::from_utf8_lossy(bytes).chars().try_for_each(|c| {
            let mut buffer = [0; 4];
            let text = &*c.encode_utf8(&mut buffer);
            match c.is_ascii() || printable(text) == text {
                true => self.0.write_all(text.as_bytes()),
                false => write!(self.0, "\\u{:04x}", u32::from(c)),
            }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
