//! One unit's table from addresses to source lines.

use std::ops::Range;

use super::intervals::{Intervals, Unsorted};
use super::unit::{LineProgram, Sections, Slice};

/// Bytes in all the paths of one unit. They share folders, so a small file could make gigabytes.
const PATH_BYTES: usize = 16 << 20;

/// A line in a file, which is known by its number in the unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Position {
    pub(super) file: u32,
    pub(super) line: u32,
}

impl Position {
    pub(super) fn new(file: u64, line: u64) -> Self {
        Self { file: file.try_into().unwrap_or(u32::MAX), line: line.try_into().unwrap_or(0) }
    }

    pub(super) fn of(row: &gimli::LineRow) -> Self {
        Self::new(row.file_index(), row.line().map_or(0, u64::from))
    }
}

pub(super) struct Lines {
    paths: Vec<Option<Box<str>>>,
    rows: Vec<(u64, Position)>,
    /// Stretches of code, each with its part of `rows`, which is in order of address.
    sequences: Intervals<Range<usize>>,
}

impl Lines {
    pub(super) fn empty() -> Self {
        Self { paths: Vec::new(), rows: Vec::new(), sequences: Unsorted::new().sort() }
    }

    /// Reads the table, as far as it is sound.
    pub(super) fn read<'a>(
        sections: &Sections<'a>,
        mut unit: gimli::Unit<Slice<'a>>,
    ) -> (Self, gimli::Result<()>) {
        let Some(program) = unit.line_program.take() else { return (Self::empty(), Ok(())) };
        let paths = paths(sections, &unit, &program);
        let (mut rows, mut sequences) = (Vec::new(), Unsorted::new());
        let outcome = read_rows(program, &mut rows, &mut sequences);
        rows.shrink_to_fit();
        (Self { paths, rows, sequences: sequences.sort() }, outcome)
    }

    pub(super) fn at(&self, address: u64) -> Option<Position> {
        let rows = &self.rows[self.sequences.covering(address).next()?.value.clone()];
        Some(rows[..rows.partition_point(|&(start, _)| start <= address)].last()?.1)
    }

    pub(super) fn path(&self, file: u32) -> Option<&str> {
        self.paths.get(file as usize)?.as_deref()
    }
}

fn read_rows(
    program: LineProgram<'_>,
    rows: &mut Vec<(u64, Position)>,
    sequences: &mut Unsorted<Range<usize>>,
) -> gimli::Result<()> {
    let mut program = program.rows();
    let mut first = 0;
    while let Some((_, row)) = program.next_row()? {
        let position = Position::of(row);
        match &mut rows[first..] {
            [(start, _), ..] if row.end_sequence() => {
                let start = *start;
                sequences.add(start..row.address(), first..rows.len());
                first = rows.len();
            }
            [] if row.end_sequence() => {}
            // Of several rows at one address, only the last has any code.
            [.., (address, last)] if *address == row.address() => *last = position,
            [.., (_, last)] if *last == position => {}
            _ => rows.push((row.address(), position)),
        }
    }
    Ok(())
}

/// The path of each file, by its number.
pub(super) fn paths<'a>(
    sections: &Sections<'a>,
    unit: &gimli::Unit<Slice<'a>>,
    program: &LineProgram<'a>,
) -> Vec<Option<Box<str>>> {
    let header = program.header();
    let string = |value| sections.attr_string(unit, value).ok();
    let mut budget = PATH_BYTES;
    let path = |number| {
        let file = header.file(number).filter(|_| budget > 0)?;
        // Folder 0 is the unit's own, which must not be joined to itself when it is relative.
        let folder = file.directory(header).and_then(string);
        let base = unit.comp_dir.filter(|base| folder.is_none_or(|it| it.slice() != base.slice()));
        let path = join([base, folder, string(file.path_name())].into_iter().flatten());
        budget = budget.saturating_sub(path.len());
        Some(path.into())
    };
    (0..=header.file_names().len() as u64).map(path).collect()
}

fn join<'a>(parts: impl Iterator<Item = Slice<'a>>) -> String {
    let mut path = Vec::new();
    for part in parts {
        if part.starts_with(b"/") {
            path.clear();
        } else if !path.is_empty() && !path.ends_with(b"/") {
            path.push(b'/');
        }
        path.extend_from_slice(
            part.strip_prefix(b"./").filter(|_| !path.is_empty()).unwrap_or(&part),
        );
    }
    crate::demangle::text(&path)
}
