//! Writes a table for programs: as JSON or as CSV.

use std::io::{self, Write};

use perfpipe_formats::text::{TerminalSafeJson, printable};
use serde_json::Value;

use super::{Cell, Format, Table};

/// Writes rows as they come. JSON has one line for each field and for each row, so that it also
/// serves `grep` and `diff`.
pub(crate) struct RowWriter<W: Write> {
    keys: Vec<(usize, String)>,
    sink: Sink<W>,
}

enum Sink<W: Write> {
    Json { output: W, has_rows: bool },
    Csv(Box<csv::Writer<W>>),
}

impl<W: Write> RowWriter<W> {
    /// Writes what comes before the rows of `table`: as CSV if that is the format, or as JSON.
    pub(crate) fn new(table: &Table, format: Format, mut output: W) -> io::Result<Self> {
        let keys: Vec<_> = table.keyed().map(|(index, key)| (index, key.to_owned())).collect();
        if format == Format::Csv {
            let mut writer = Box::new(csv::Writer::from_writer(output));
            writer.write_record(keys.iter().map(|(_, key)| inert(key))).map_err(io_error)?;
            return Ok(Self { keys, sink: Sink::Csv(writer) });
        }
        output.write_all(b"{\n")?;
        for (key, value) in &table.fields {
            output.write_all(b"  ")?;
            write_member(&mut output, key, value)?;
            output.write_all(b",\n")?;
        }
        output.write_all(b"  \"rows\": [")?;
        Ok(Self { keys, sink: Sink::Json { output, has_rows: false } })
    }

    /// Writes a row with one cell for each of the table's columns.
    pub(crate) fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        match &mut self.sink {
            Sink::Csv(writer) => {
                let texts = self.keys.iter().map(|(index, _)| csv_text(&cells[*index]));
                writer.write_record(texts).map_err(io_error)
            }
            Sink::Json { output, has_rows } => {
                let is_first = !std::mem::replace(has_rows, true);
                output.write_all(if is_first { b"\n    {" } else { b",\n    {" })?;
                for (number, (index, key)) in self.keys.iter().enumerate() {
                    output.write_all(if number == 0 { b"" } else { b", " })?;
                    write_member(output, key, &cells[*index].json())?;
                }
                output.write_all(b"}")
            }
        }
    }

    /// Ends the output, with the fields of `late`, which were not known at the start.
    pub(crate) fn finish(self, late: &Table) -> io::Result<()> {
        match self.sink {
            Sink::Csv(mut writer) => writer.flush(),
            Sink::Json { mut output, has_rows } => {
                output.write_all(if has_rows { b"\n  ]" } else { b"]" })?;
                for (key, value) in &late.fields {
                    output.write_all(b",\n  ")?;
                    write_member(&mut output, key, value)?;
                }
                output.write_all(b"\n}\n")?;
                output.flush()
            }
        }
    }
}

pub(super) fn write(table: &Table, format: Format, output: impl Write) -> io::Result<()> {
    let mut writer = RowWriter::new(table, format, output)?;
    table.rows.iter().try_for_each(|row| writer.row(row))?;
    writer.finish(&Table::default())
}

fn write_member(output: &mut impl Write, key: &str, value: &Value) -> io::Result<()> {
    let mut output = TerminalSafeJson(output);
    serde_json::to_writer(&mut output, key)?;
    output.write_all(b": ")?;
    Ok(serde_json::to_writer(output, value)?)
}

/// The library's own conversion would hide a closed pipe from the caller.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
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
