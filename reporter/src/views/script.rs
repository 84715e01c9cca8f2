//! Writes each sample as it comes. The text is laid out as `perf script`'s is, so that the scripts
//! that collapse perf's stacks read it.

use std::io::{self, BufWriter, Write};

use perfpipe_formats::named::{Sample, Tables};
use perfpipe_formats::text::printable;
use perfpipe_formats::{Event, Value};
use perfpipe_profile::{DisplayFrame, Hit, Summary, Visitor};
use serde_json::json;

use super::Coverage;
use crate::table::{Cell, Column, Format, RowWriter, Table};

const COLUMNS: [&str; 14] = [
    "time_ns",
    "host",
    "comm",
    "pid",
    "tid",
    "cpu",
    "event",
    "period",
    "function",
    "module",
    "data_address",
    "fields",
    "stack",
    "gap",
];

/// The script view.
pub struct Script<W: Write>(Sink<W>);

enum Sink<W: Write> {
    Text { output: BufWriter<W>, is_one_line: bool, is_watched: bool },
    Rows(RowWriter<BufWriter<W>>),
}

impl<W: Write> Script<W> {
    /// Text has each sample on `one_line`, without its stack, if asked. If a person `is_watching`,
    /// each is written at once.
    pub fn new(output: W, format: Format, one_line: bool, is_watching: bool) -> io::Result<Self> {
        let output = BufWriter::with_capacity(64 << 10, output);
        Ok(Self(match format {
            Format::Json | Format::Csv => {
                Sink::Rows(RowWriter::new(&Table::new(COLUMNS.map(Column::data)), format, output)?)
            }
            Format::Text | Format::Markdown => {
                Sink::Text { output, is_one_line: one_line, is_watched: is_watching }
            }
        }))
    }

    /// Ends the output. The line of the ledger comes last, since only now is it known.
    pub fn finish(self, summary: &Summary) -> io::Result<Coverage> {
        let coverage = Coverage::of(summary);
        match self.0 {
            Sink::Text { mut output, .. } => {
                writeln!(output, "# {coverage}")?;
                output.flush()?;
            }
            Sink::Rows(rows) => rows.finish(&coverage.table([]))?,
        }
        Ok(coverage)
    }
}

impl<W: Write> Visitor for Script<W> {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        match &mut self.0 {
            Sink::Rows(rows) => rows.row(&cells(hit, tables)),
            Sink::Text { output, is_one_line, is_watched } => {
                write_heading(output, hit, tables)?;
                match is_one_line {
                    true => write_rest_of_line(output, hit, tables)?,
                    false => write_block(output, hit, tables)?,
                }
                if *is_watched { output.flush() } else { Ok(()) }
            }
        }
    }
}

fn fields<'a>(sample: &'a Sample, event: &'a Event) -> impl Iterator<Item = (&'a str, Value<'a>)> {
    let own = event.fields.iter().filter(|field| !field.name.starts_with("common_"));
    own.filter_map(|field| Some((field.name.as_str(), field.read(&sample.fields)?)))
}

/// The period as recorded. That of a gap is converted, so that it adds up with the samples'.
fn period(hit: Hit<'_>, tables: &Tables) -> u64 {
    let is_converted = hit.sample.is_gap() && hit.period != hit.duration_ns;
    let is_cycles = tables.event(hit.sample.event).unit == Event::CYCLES;
    if is_converted && is_cycles { hit.period } else { hit.sample.period }
}

fn write_heading(output: &mut impl Write, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
    let (sample, thread) = (hit.sample, tables.thread(hit.sample.thread));
    // Readers take the first number that stands alone for the pid, and `#` for a comment.
    let name = match printable(tables.string(thread.name)).trim().replace(char::is_whitespace, "_")
    {
        name if name.starts_with('#') || name.bytes().all(|b| b.is_ascii_digit() || b == b'/') => {
            format!("_{name}")
        }
        name => name,
    };
    write!(output, "{name:<2} {:>6}/{:<6}", thread.pid, thread.tid)?;
    if let Some(cpu) = sample.cpu {
        write!(output, " [{cpu:03}]")?;
    }
    // inferno takes whatever follows an event's second colon for a frame.
    let event = printable(&tables.event(sample.event).name).replace(char::is_whitespace, "_");
    let event = match event.split_once(':') {
        Some((first, rest)) => format!("{first}:{}", rest.replace(':', "/")),
        None => event,
    };
    let (seconds, micros) = (sample.time_ns / 1_000_000_000, sample.time_ns / 1_000 % 1_000_000);
    write!(output, " {seconds:>5}.{micros:06}: {:>10} {event}:", period(hit, tables))
}

/// Writes ` NAME=VALUE` for each field, after `opening` if there is any.
fn write_fields(
    output: &mut impl Write,
    mut opening: &str,
    sample: &Sample,
    tables: &Tables,
) -> io::Result<()> {
    let address = sample.data.map(|data| ("data_address", Value::Pointer(data.address)));
    fields(sample, tables.event(sample.event)).chain(address).try_for_each(|(name, value)| {
        write!(output, "{} {}={value}", std::mem::take(&mut opening), printable(name))
    })
}

fn write_rest_of_line(output: &mut impl Write, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
    write_fields(output, "", hit.sample, tables)?;
    output.write_all(b" ")?;
    write_frame(output, hit.stack.innermost(tables), 0)
}

/// The fields go on a comment line: after the event's name, they would make inferno drop the
/// stack.
fn write_block(output: &mut impl Write, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
    write_fields(output, "\n#      ", hit.sample, tables)?;
    writeln!(output)?;
    for frame in hit.stack.frames(tables) {
        output.write_all(b"\t")?;
        write_frame(output, frame, 16)?;
    }
    writeln!(output)
}

fn write_frame(output: &mut impl Write, frame: DisplayFrame<'_>, width: usize) -> io::Result<()> {
    write!(output, "{:>width$x} {}", frame.address, printable(frame.function))?;
    // Readers strip one offset, which must not be the one in a made-up name.
    if frame.kind.marker().is_none() && frame.function != "[unknown]" {
        write!(output, "+{:#x}", frame.function_offset)?;
    }
    match printable(frame.module) {
        _ if frame.is_inlined() => writeln!(output, " (inlined)"),
        module if module.is_empty() => writeln!(output, " ([unknown])"),
        module if module.contains(' ') => writeln!(output, " ({})", module.replace(' ', "_")),
        module => writeln!(output, " ({module})"),
    }
}

fn cells(hit: Hit<'_>, tables: &Tables) -> [Cell; COLUMNS.len()] {
    let (sample, leaf) = (hit.sample, hit.stack.innermost(tables));
    let (thread, event) = (tables.thread(sample.thread), tables.event(sample.event));
    let number = |number: u32| Cell::Integer(number.into());
    let fields = fields(sample, event).map(|(name, value)| (name, json_of(value))).collect();
    let stack = hit.stack.frames(tables).map(|frame| frame.function).collect();
    [
        Cell::Count(sample.time_ns),
        Cell::name(&tables.header().host),
        Cell::name(tables.string(thread.name)),
        number(thread.pid),
        number(thread.tid),
        sample.cpu.map(number).into(),
        Cell::name(&event.name),
        Cell::Count(period(hit, tables)),
        Cell::name(leaf.function),
        Cell::name(leaf.module),
        sample.data.map(|data| Cell::Address(data.address)).into(),
        Cell::Json(Box::new(fields)),
        Cell::Json(Box::new(stack)),
        Cell::Flag(sample.is_gap()),
    ]
}

fn json_of(value: Value<'_>) -> serde_json::Value {
    match value {
        Value::Unsigned(number) | Value::Pointer(number) => json!(number),
        Value::Signed(number) => json!(number),
        Value::Text(text) => json!(text),
        Value::Array(elements) => elements.into_iter().map(json_of).collect(),
    }
}
