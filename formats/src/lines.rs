//! Reads text as people save it: gzipped or not, in UTF-8 or in UTF-16 with a byte-order mark,
//! with LF or CRLF, and with blank lines and spaces at the ends of lines.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// Bytes in one line, after decompression.
pub const LINE_BYTES: usize = 64 << 20;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BUFFER_BYTES: usize = 256 << 10;

/// Why a line cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct LineError {
    /// The line's number, from 1.
    pub line: u64,
    /// What is wrong with it.
    pub cause: String,
}

/// One line that is not blank.
#[derive(Debug)]
#[non_exhaustive]
pub struct Line<'a> {
    /// Its number, from 1, with blank lines counted.
    pub number: u64,
    /// Its text, without white space at the end. Invalid UTF-8 is replaced.
    pub text: Cow<'a, str>,
    /// Whether a line break follows it. A last line without one may have been cut off.
    pub is_terminated: bool,
}

impl Line<'_> {
    /// Whether it starts with `#`, after any white space.
    pub fn is_comment(&self) -> bool {
        self.text.trim_start().starts_with('#')
    }

    /// An error in this line.
    pub fn error(&self, cause: impl Into<String>) -> LineError {
        LineError { line: self.number, cause: cause.into() }
    }
}

/// The bytes of `input`, decompressed if they are gzip.
pub fn gunzipped<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut prefix = Vec::new();
    input.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut prefix)?;
    let is_gzip = prefix == GZIP_MAGIC;
    let input = io::Cursor::new(prefix).chain(input);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) })
}

/// The lines of one input.
pub struct Lines<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    line: Vec<u8>,
    number: u64,
}

impl<'a> Lines<'a> {
    /// Waits for the first bytes of `input`, which needs no buffer of its own.
    pub fn new(input: impl Read + 'a) -> io::Result<Self> {
        let mut decoding = DecodeReaderBytesBuilder::new();
        let text = decoding.utf8_passthru(true).strip_bom(true).build(gunzipped(input)?);
        let input = BufReader::with_capacity(BUFFER_BYTES, Box::new(text) as Box<dyn Read>);
        Ok(Self { input, line: Vec::new(), number: 0 })
    }

    /// The next line that is not blank, or `None` at the end. Nothing can be read after an error.
    pub fn read(&mut self) -> Result<Option<Line<'_>>, LineError> {
        let content = loop {
            self.line.clear();
            self.number += 1;
            let error = |cause| LineError { line: self.number, cause };
            let mut input = self.input.by_ref().take(LINE_BYTES as u64);
            match input.read_until(b'\n', &mut self.line) {
                Ok(0) => return Ok(None),
                Ok(LINE_BYTES) => {
                    return Err(error(format!("it is over the {} MiB limit", LINE_BYTES >> 20)));
                }
                Ok(_) => {}
                Err(cause) => return Err(error(format!("reading failed ({cause})"))),
            }
            // Files joined with `cat` have a mark at the start of each.
            let start = if self.line.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
            let end = self.line.trim_ascii_end().len();
            if start < end {
                break start..end;
            }
        };
        let bytes = &self.line[content];
        // Checking is much faster than replacing, which is seldom needed.
        let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
        Ok(Some(Line { number: self.number, text, is_terminated: self.line.ends_with(b"\n") }))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn read(input: impl Read) -> Result<Vec<(u64, String)>, LineError> {
        let (mut lines, mut all) = (Lines::new(input).unwrap(), Vec::new());
        while let Some(line) = lines.read()? {
            all.push((line.number, line.text.into_owned()));
        }
        Ok(all)
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_lines() {
        let windows = "\u{feff}é 1 \t\r\n\r\nb 2";
        let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let members = [gzip("é 1\n\n".as_bytes()), gzip("\u{feff}b 2\n".as_bytes())].concat();
        for bytes in [windows.as_bytes(), &little, &big, &gzip(&little), &members] {
            assert_eq!(read(bytes).unwrap(), [(1, "é 1".into()), (3, "b 2".into())]);
        }
    }

    #[test]
    fn a_cut_archive_and_an_endless_line_are_errors() {
        let archive = gzip(b"a 1\nb 2\n");
        assert!(read(&archive[..archive.len() - 5]).is_err());
        let error = read(b"a\n".chain(io::repeat(b'x'))).unwrap_err();
        assert_eq!(error.to_string(), "line 2: it is over the 64 MiB limit");
    }
}
