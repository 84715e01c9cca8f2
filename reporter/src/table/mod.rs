//! Tables of typed cells, written as text that fits a terminal, JSON, CSV or Markdown.
//!
//! Whatever a cell holds stays text: it cannot steer a terminal, become a spreadsheet's formula or
//! add markup.

mod cell;
mod data;
mod markdown;
#[cfg(test)]
mod tests;
mod text;

use std::io::{self, BufWriter, Write};

pub use cell::{Cell, duration, grouped};
pub(crate) use data::RowWriter;
pub(crate) use text::{Heat, fit, fit_function};

/// How a table is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// Aligned columns, for people.
    #[default]
    Text,
    /// One object, with the table's fields and its `rows`.
    Json,
    /// A line of keys, then the rows.
    Csv,
    /// A table in GitHub's dialect.
    Markdown,
}

/// A format, and what is known of the terminal that will show it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    /// The format.
    pub format: Format,
    /// The columns that text must fit into; with `None` nothing is shortened.
    pub width: Option<usize>,
    /// Whether text may be coloured.
    pub color: bool,
}

impl Style {
    /// `format`, at any width and without colour.
    pub fn plain(format: Format) -> Self {
        Self { format, ..Self::default() }
    }
}

/// One column. People see those with a title, and programs those with a key.
#[derive(Clone, Debug)]
pub struct Column {
    key: Option<String>,
    title: Option<String>,
    need: Need,
}

/// How readily a narrow terminal gives up a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Required,
    Optional,
    Spare,
}

impl Column {
    /// A column of every format. `key` is in snake case, and ends in `_ns` for a time.
    pub fn new(key: impl Into<String>, title: impl Into<String>) -> Self {
        Self { key: Some(key.into()), title: Some(title.into()), need: Need::Required }
    }

    /// A column of JSON and CSV alone.
    pub fn data(key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), title: None, need: Need::Required }
    }

    /// A column of text and Markdown alone.
    pub fn display(title: impl Into<String>) -> Self {
        Self { key: None, title: Some(title.into()), need: Need::Required }
    }

    /// Lets a narrow terminal drop the column. The rightmost such column goes first.
    pub(crate) fn optional(self) -> Self {
        Self { need: Need::Optional, ..self }
    }

    /// The same, and before any column that is only optional.
    pub(crate) fn spare(self) -> Self {
        Self { need: Need::Spare, ..self }
    }
}

/// Rows under columns, with lines around them for people and fields beside them for programs.
#[derive(Clone, Debug, Default)]
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
    above: Vec<String>,
    below: Vec<String>,
    fields: serde_json::Map<String, serde_json::Value>,
}

impl Table {
    /// A table without rows.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), ..Self::default() }
    }

    /// Adds a row, with one cell for each column. Missing cells are empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        let cells = cells.into_iter().chain(std::iter::repeat(Cell::Empty));
        self.rows.push(cells.take(self.columns.len()).collect());
    }

    /// Whether there are no rows.
    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Keeps the first `count` rows, and returns how many that drops.
    pub fn truncate(&mut self, count: usize) -> usize {
        self.rows.drain(count.min(self.rows.len())..).count()
    }

    /// Adds a line before the rows, in text and Markdown.
    pub(crate) fn above(&mut self, line: impl Into<String>) {
        self.above.push(line.into());
    }

    /// Adds a line after the rows, in text and Markdown.
    pub fn below(&mut self, line: impl Into<String>) {
        self.below.push(line.into());
    }

    /// The lines after the rows.
    pub fn notes(&self) -> &[String] {
        &self.below
    }

    /// Sets a key of the JSON object, beside `rows`.
    pub fn field(&mut self, key: &str, value: impl Into<serde_json::Value>) {
        self.fields.insert(key.to_owned(), value.into());
    }

    /// Writes the table. `output` need not be buffered.
    pub fn write(&self, output: impl Write, style: Style) -> io::Result<()> {
        let mut output = BufWriter::with_capacity(64 << 10, output);
        match style.format {
            Format::Text => text::write(self, &mut output, style),
            Format::Json | Format::Csv => data::write(self, style.format, &mut output),
            Format::Markdown => markdown::write(self, &mut output),
        }?;
        output.flush()
    }

    /// The place and title of each column that people see, unless it is wholly empty.
    fn titled(&self) -> impl Iterator<Item = (usize, &str)> {
        let titles = self.columns.iter().map(|column| column.title.as_deref()).enumerate();
        let titled = titles.filter_map(|(index, title)| Some((index, title?)));
        titled.filter(|(index, _)| self.rows.iter().any(|row| row[*index] != Cell::Empty))
    }

    /// The place and key of each column that programs see.
    fn keyed(&self) -> impl Iterator<Item = (usize, &str)> {
        let keys = self.columns.iter().map(|column| column.key.as_deref()).enumerate();
        keys.filter_map(|(index, key)| Some((index, key?)))
    }

    fn is_numeric(&self, column: usize) -> bool {
        self.rows.iter().any(|row| row[column].is_numeric())
    }
}
