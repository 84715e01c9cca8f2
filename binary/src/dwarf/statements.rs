//! Finds the code of a source line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gimli::UnitOffset;
use perfpipe_formats::text::nearest;

use super::functions::Function;
use super::lines::{self, Position};
use super::lookup::{Code, Dwarf};
use super::unit::{LineProgram, Need};

/// Later rows of a line that are tried to find which function it belongs to.
const LOOKAHEAD: usize = 8;

/// An instruction, seen from the real function or from one of the calls inlined there.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub(crate) address: u64,
    /// The inlined call; `None` for the real function.
    pub(super) call: Option<UnitOffset>,
}

impl Point {
    pub(crate) fn in_real_function(address: u64) -> Self {
        Self { address, call: None }
    }
}

/// A row of a line table.
struct Row {
    address: u64,
    position: Position,
    starts_statement: bool,
}

pub(crate) enum LineSearch {
    Found(Vec<Point>),
    /// The file is known, and these are the nearest lines with code.
    OtherLines(Vec<u32>),
    /// No file has the name, and these are the nearest.
    OtherFiles(Vec<String>),
}

impl Dwarf {
    /// Looks in every unit for `line` of the files whose paths end in `file`.
    pub(crate) fn find_line(&self, file: &str, line: u32) -> LineSearch {
        let wanted = Path::new(file.trim_start_matches("./"));
        let (mut other_files, mut rows) = (BTreeSet::new(), Vec::new());
        self.with_file(Need::Names, |dwarf| {
            for mut unit in dwarf.unit_offsets().iter().filter_map(|&it| dwarf.whole_unit(it).ok())
            {
                let Some(program) = unit.line_program.take() else { continue };
                let paths = lines::paths(dwarf.sections, &unit, &program);
                let is_wanted: Vec<_> = (paths.iter().map(Option::as_deref))
                    .map(|path| path.is_some_and(|path| Path::new(path).ends_with(wanted)))
                    .collect();
                if is_wanted.contains(&true) {
                    self.check(add_rows(program, &is_wanted, &mut rows));
                }
                let names = paths.iter().flatten().filter_map(|path| path.rsplit('/').next());
                other_files.extend(names.map(str::to_owned));
            }
            Ok(())
        });
        if rows.is_empty() {
            let name = file.rsplit('/').next().unwrap_or(file);
            let nearest = nearest(name, other_files.iter().map(String::as_str));
            return LineSearch::OtherFiles(nearest.into_iter().map(str::to_owned).collect());
        }
        let on_line: Vec<_> = rows.iter().filter(|row| row.position.line == line).collect();
        let points = self.first_in_each_function(&on_line);
        if points.is_empty() {
            let lines = rows.iter().filter(|row| row.starts_statement).map(|row| row.position.line);
            let before = lines.clone().filter(|&it| it < line && it != 0).max();
            let after = lines.filter(|&it| it > line).min();
            return LineSearch::OtherLines(before.into_iter().chain(after).collect());
        }
        LineSearch::Found(points)
    }

    /// A line often starts several statements, and a probe on each would count it several times.
    fn first_in_each_function(&self, rows: &[&Row]) -> Vec<Point> {
        let mut first = BTreeMap::new();
        for (index, row) in rows.iter().enumerate().filter(|(_, row)| row.starts_statement) {
            let Some(code) = self.code_at(row.address) else { continue };
            let Some((function, _)) = self.functions(&code).at(row.address) else { continue };
            // gcc may start a statement among another function's instructions. Then the line's
            // next instruction tells whose it is.
            let later = rows[index..].iter().take(LOOKAHEAD);
            let call = later.filter_map(|row| self.owner(&code, function, row)).next().flatten();
            // The linker puts cold parts first, but the compiler lists them last.
            let key = (code.offset, call.unwrap_or(function.instance.entry));
            first.entry(key).or_insert(Point { address: row.address, call });
        }
        let mut points: Vec<_> = first.into_values().collect();
        points.sort_by_key(|point| point.address);
        points.dedup_by_key(|point| point.address);
        points
    }

    /// The inlined call, if any, in which `function` is on the line of `row` at its address.
    /// The outer `None` means that the instruction there is not that line's.
    fn owner(&self, code: &Code, function: &Function, row: &Row) -> Option<Option<UnitOffset>> {
        self.functions(code).at(row.address).filter(|(it, _)| std::ptr::eq(*it, function))?;
        let mut position = self.lines(code).at(row.address)?;
        for call in self.calls(code, function).at(row.address) {
            if position == row.position {
                return Some(Some(call.instance.entry));
            }
            position = call.site;
        }
        (position == row.position).then_some(None)
    }
}

fn add_rows(
    program: LineProgram<'_>,
    is_wanted: &[bool],
    rows: &mut Vec<Row>,
) -> gimli::Result<()> {
    let mut program = program.rows();
    let mut start = None;
    while let Some((_, row)) = program.next_row()? {
        let is_dropped_code = *start.get_or_insert(row.address()) == 0;
        let position = Position::of(row);
        if row.end_sequence() {
            start = None;
        } else if !is_dropped_code && is_wanted.get(position.file as usize) == Some(&true) {
            rows.push(Row { address: row.address(), position, starts_statement: row.is_stmt() });
        }
    }
    Ok(())
}
