//! Writes a table for programs: as JSON or as CSV.

use std::io::{self, Write};

use perfpipe_formats::text::printable;
use serde::Serialize;
use serde_json::Value;

use super::{Cell, Table};

/// One line for each field and for each row, so that the output also serves `grep` and `diff`.
pub(super) fn write_json(table: &Table, output: &mut impl Write) -> io::Result<()> {
    output.write_all(b"{\n")?;
    for (key, value) in &table.fields {
        output.write_all(b"  ")?;
        write_member(output, key, value)?;
        output.write_all(b",\n")?;
    }
    output.write_all(b"  \"rows\": [")?;
    for (number, row) in table.rows.iter().enumerate() {
        output.write_all(if number == 0 { b"\n    {" } else { b",\n    {" })?;
        for (number, (index, key)) in table.keyed().enumerate() {
            output.write_all(if number == 0 { b"" } else { b", " })?;
            write_member(output, key, &row[index].json())?;
        }
        output.write_all(b"}")?;
    }
    output.write_all(if table.is_empty() { b"]\n}\n" } else { b"\n  ]\n}\n" })
}

fn write_member(output: &mut impl Write, key: &str, value: &Value) -> io::Result<()> {
    key.serialize(&mut serde_json::Serializer::with_formatter(&mut *output, TerminalSafe))?;
    output.write_all(b": ")?;
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(output, TerminalSafe))?)
}

/// Also escapes the characters that JSON allows but a terminal obeys.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()>
    where
        W: ?Sized + Write,
    {
        let safe = printable(fragment);
        if safe == fragment {
            return writer.write_all(fragment.as_bytes());
        }
        fragment.chars().zip(safe.chars()).try_for_each(|(original, safe)| match original == safe {
            true => write!(writer, "{original}"),
            false => write!(writer, "\\u{:04x}", u32::from(original)),
        })
    }
}

pub(super) fn write_csv(table: &Table, output: &mut impl Write) -> io::Result<()> {
    // The library's own error would hide a closed pipe from the caller.
    let unwrap = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(output);
    writer.write_record(table.keyed().map(|(_, key)| inert(key))).map_err(unwrap)?;
    for row in &table.rows {
        writer.write_record(table.keyed().map(|(at, _)| csv_text(&row[at]))).map_err(unwrap)?;
    }
    writer.flush()
}

fn csv_text(cell: &Cell) -> String {
    match (cell, cell.json()) {
        (Cell::Address(_), _) => cell.display().into_owned(),
        (_, Value::Null) => String::new(),
        (_, Value::String(text)) => inert(&text),
        (_, Value::Number(number)) => number.to_string(),
        (_, other) => inert(&other.to_string()),
    }
}

/// A leading apostrophe keeps a spreadsheet from running text as a formula.
fn inert(text: &str) -> String {
    let text = printable(text);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}") } else { text.into_owned() }
}
