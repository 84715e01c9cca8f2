//! Writes a table as Markdown, in GitHub's dialect.

use std::io::{self, Write};

use perfpipe_formats::text::printable;

use super::cell::bar;
use super::{Cell, Table};

const BAR_WIDTH: usize = 10;

pub(super) fn write(table: &Table, output: &mut impl Write) -> io::Result<()> {
    for line in &table.above {
        writeln!(output, "{}\n", escaped(line))?;
    }
    let columns: Vec<_> = table.titled().collect();
    if !columns.is_empty() {
        write_row(output, columns.iter().map(|(_, title)| escaped(title)))?;
        let rule = |index| if table.is_numeric(index) { "--:" } else { ":--" }.to_owned();
        write_row(output, columns.iter().map(|(index, _)| rule(*index)))?;
        for row in &table.rows {
            write_row(output, columns.iter().map(|(index, _)| markup(&row[*index])))?;
        }
    }
    table.below.iter().try_for_each(|line| writeln!(output, "\n{}", escaped(line)))
}

fn write_row(output: &mut impl Write, cells: impl Iterator<Item = String>) -> io::Result<()> {
    writeln!(output, "| {} |", cells.collect::<Vec<_>>().join(" | "))
}

fn markup(cell: &Cell) -> String {
    match cell {
        // In a code span nothing can keep a backslash from undoing the escape of a `|` after it.
        Cell::Name(name) | Cell::Function { name, .. }
            if !name.is_empty() && !name.contains("\\|") =>
        {
            code(&cell.display())
        }
        Cell::Bar(fraction) => bar(*fraction, BAR_WIDTH),
        _ => escaped(&cell.display()),
    }
}

fn code(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", text.replace('|', "\\|"))
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => {
                escaped.extend(['\\', c]);
            }
            _ => escaped.push(c),
        }
    }
    escaped
}
