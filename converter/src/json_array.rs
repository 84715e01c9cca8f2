//! Writes a JSON array whose elements are never all in memory.

use std::io::{self, Write};

use serde::Serialize;

pub(crate) struct JsonArray<'a, W> {
    output: &'a mut W,
    length: usize,
}

impl<'a, W: Write> JsonArray<'a, W> {
    /// Writes `"key":[`, whatever `fill` adds, and `],`. Returns the number of elements.
    pub(crate) fn write(
        output: &'a mut W,
        key: &str,
        fill: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<usize> {
        write!(output, r#""{key}":["#)?;
        let mut array = Self { output, length: 0 };
        fill(&mut array)?;
        array.output.write_all(b"],").map(|()| array.length)
    }

    pub(crate) fn add(&mut self, element: impl Serialize) -> io::Result<()> {
        self.output.write_all(if self.length > 0 { b"," } else { b"" })?;
        self.length += 1;
        Ok(serde_json::to_writer(&mut *self.output, &element)?)
    }
}
