//! Finds the code of a source line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use perfpipe_formats::text::nearest;

use super::Dwarf;
use super::lines::{self, Position};
use super::unit::{LineProgram, Need};

/// An instruction, seen from the real function or from one of the calls inlined there.
#[derive(Clone, Copy)]
pub(in crate::binary) struct Point {
    pub(in crate::binary) address: u64,
    /// 0 for the real function.
    pub(in crate::binary) inline_depth: usize,
}

pub(in crate::binary) enum LineSearch {
    Found(Vec<Point>),
    /// The file is known, and these are the nearest lines with code.
    OtherLines(Vec<u32>),
    /// No file has the name, and these are the nearest.
    OtherFiles(Vec<String>),
}

impl Dwarf {
    /// Looks in every unit for `line` of the files whose paths end in `file`.
    pub(in crate::binary) fn find_line(&self, file: &str, line: u32) -> LineSearch {
        let wanted = Path::new(file.trim_start_matches("./"));
        let (mut other_files, mut statements) = (BTreeSet::new(), Vec::new());
        self.with_file(Need::Names, |dwarf| {
            for mut unit in dwarf.unit_offsets().iter().filter_map(|&it| dwarf.whole_unit(it).ok())
            {
                let Some(program) = unit.line_program.take() else { continue };
                let paths = lines::paths(dwarf.sections, &unit, &program);
                let is_wanted: Vec<_> = (paths.iter().map(Option::as_deref))
                    .map(|path| path.is_some_and(|path| Path::new(path).ends_with(wanted)))
                    .collect();
                if is_wanted.contains(&true) {
                    self.check(add_statements(program, &is_wanted, &mut statements));
                }
                let names = paths.iter().flatten().filter_map(|path| path.rsplit('/').next());
                other_files.extend(names.map(str::to_owned));
            }
            Ok(())
        });
        if statements.is_empty() {
            let name = file.rsplit('/').next().unwrap_or(file);
            let nearest = nearest(name, other_files.iter().map(String::as_str));
            return LineSearch::OtherFiles(nearest.into_iter().map(str::to_owned).collect());
        }
        let on_line = statements.iter().filter(|(_, position)| position.line == line);
        let points = self.first_in_each_function(on_line.copied());
        if points.is_empty() {
            let lines = statements.iter().map(|(_, position)| position.line);
            let before = lines.clone().filter(|&it| it < line && it != 0).max();
            let after = lines.filter(|&it| it > line).min();
            return LineSearch::OtherLines(before.into_iter().chain(after).collect());
        }
        LineSearch::Found(points)
    }

    /// A line often starts several statements, and a probe on each would count it several times.
    fn first_in_each_function(
        &self,
        statements: impl Iterator<Item = (u64, Position)>,
    ) -> Vec<Point> {
        let mut first = BTreeMap::new();
        for (address, position) in statements {
            let Some(code) = self.code_at(address) else { continue };
            let Some((function, _)) = self.functions(&code).at(address) else { continue };
            let mut calls: Vec<_> = self.calls(&code, function).at(address).collect();
            calls.reverse();
            // The line may be that of a call whose inlined body starts at the same address.
            let depth = calls.iter().position(|call| call.site == position).unwrap_or(calls.len());
            let owner = calls[..depth].last().map_or(&function.instance, |call| &call.instance);
            // The linker puts cold parts first, but the compiler lists them last.
            first
                .entry((code.offset, owner.entry))
                .or_insert(Point { address, inline_depth: depth });
        }
        let mut points: Vec<_> = first.into_values().collect();
        points.sort_by_key(|point| point.address);
        points.dedup_by_key(|point| point.address);
        points
    }
}

fn add_statements(
    program: LineProgram<'_>,
    is_wanted: &[bool],
    statements: &mut Vec<(u64, Position)>,
) -> gimli::Result<()> {
    let mut rows = program.rows();
    let mut start = None;
    while let Some((_, row)) = rows.next_row()? {
        let is_dropped_code = *start.get_or_insert(row.address()) == 0;
        let position = Position::of(row);
        if row.end_sequence() {
            start = None;
        } else if row.is_stmt()
            && !is_dropped_code
            && is_wanted.get(position.file as usize) == Some(&true)
        {
            statements.push((row.address(), position));
        }
    }
    Ok(())
}
