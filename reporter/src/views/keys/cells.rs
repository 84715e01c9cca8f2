//! Shows keys as columns, and their values as cells.

use super::{Key, Keys, Part};
use crate::table::{Cell, Column};

/// Keys that tables use for their own figures.
const TAKEN: [&str; 8] =
    ["event", "samples", "estimate", "percent", "self", "total", "depth", "kernel"];

impl Keys {
    /// The name of a key's column in JSON and CSV, which no other column has.
    pub(in crate::views) fn column_key(&self, key: &Key) -> String {
        let name = key.name();
        let is_twin = |other: &Key| other != key && other.name() == name;
        let is_taken = TAKEN.contains(&name) || self.keys.iter().any(is_twin);
        if matches!(key, Key::Field(_)) && is_taken { format!("field_{name}") } else { name.into() }
    }

    /// The columns that programs see: one for each key, then those that the keys imply.
    pub(in crate::views) fn data_columns(&self) -> Vec<Column> {
        let own = self.keys.iter().map(|key| Column::data(self.column_key(key)));
        own.chain(self.implied().map(Column::data)).collect()
    }

    /// The cells of those columns. Keys beyond `parts` are empty.
    pub(in crate::views) fn data_cells(&self, parts: &[Part]) -> Vec<Cell> {
        let padded = parts.iter().copied().chain(std::iter::repeat(Part::None));
        let implied = |name| {
            parts.iter().find_map(|part| match (name, *part) {
                ("kernel", Part::Function { is_kernel, .. }) => Some(Cell::Flag(is_kernel)),
                ("file", Part::Line { file, .. }) => Some(Cell::name(&self.texts[file])),
                ("comm", Part::Task(task)) => Some(Cell::name(self.roster.name(task))),
                ("host", Part::Task(task)) => self.roster.host(task).map(Cell::name),
                _ => None,
            })
        };
        let own = padded.take(self.keys.len()).map(|part| self.cell(part));
        own.chain(self.implied().map(|name| implied(name).into())).collect()
    }

    fn implied(&self) -> impl Iterator<Item = &'static str> {
        let has = |key| self.keys.contains(&key);
        let has_task = has(Key::Pid) || has(Key::Tid);
        let implied = [
            ("kernel", has(Key::Function)),
            ("file", has(Key::Line)),
            ("comm", has_task),
            ("host", has_task && self.roster.has_several_hosts()),
        ];
        let is_new = |name: &str| self.keys.iter().all(|key| self.column_key(key) != name);
        implied.into_iter().filter(move |(name, is)| *is && is_new(name)).map(|(name, _)| name)
    }

    /// A key's title for people.
    pub(in crate::views) fn title(key: &Key) -> String {
        match key {
            Key::Field(name) => name.clone(),
            Key::Pid | Key::Tid | Key::Cpu => key.name().to_uppercase(),
            _ => key.name()[..1].to_uppercase() + &key.name()[1..],
        }
    }

    /// A value as programs see it.
    pub(in crate::views) fn cell(&self, part: Part) -> Cell {
        match part {
            Part::None => Cell::Empty,
            Part::Text(_) | Part::Function { .. } => Cell::name(self.text(part)),
            Part::Signed(number) => Cell::Integer(number),
            Part::Unsigned(number) => Cell::Count(number).shown_as(number.to_string()),
            Part::Pointer(address) => Cell::Address(address),
            Part::Task(task) => task.tid.or(task.pid).map(|id| Cell::Integer(id.into())).into(),
            Part::Line { line, .. } => Cell::Integer(line.into()),
        }
    }

    /// A value as people see it.
    pub(in crate::views) fn display(&self, part: Part) -> Cell {
        match part {
            Part::None => Cell::text("-"),
            Part::Task(task) => Cell::name(self.roster.describe(task)),
            Part::Line { file, line } => Cell::name(format!("{}:{line}", self.texts[file])),
            Part::Function { is_kernel, .. } => {
                Cell::function(if is_kernel { "[k] " } else { "[.] " }, self.text(part))
            }
            _ => self.cell(part),
        }
    }
}
