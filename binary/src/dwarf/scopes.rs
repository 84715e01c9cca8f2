//! Finds the namespace, class or function in which an entry is declared. DWARF only points down.

use gimli::{Abbreviation, UnitOffset};

struct Scope {
    start: usize,
    end: usize,
    parent: Option<u32>,
}

#[derive(Default)]
pub(super) struct Scopes {
    /// In the order of their offsets.
    scopes: Vec<Scope>,
    /// The depth and index of each scope around the last entry that was added.
    open: Vec<(isize, u32)>,
    pub(super) has_types: bool,
}

impl Scopes {
    /// Takes the unit's next entry.
    pub(super) fn add(&mut self, depth: isize, offset: UnitOffset, abbreviation: &Abbreviation) {
        while let Some((_, closed)) = self.open.pop_if(|(level, _)| *level >= depth) {
            self.scopes[closed as usize].end = offset.0;
        }
        self.has_types = self.has_types
            || abbreviation.attributes().iter().any(|it| it.name() == gimli::DW_AT_type);
        if abbreviation.has_children() && is_scope(abbreviation.tag()) {
            let parent = self.open.last().map(|&(_, index)| index);
            self.open.push((depth, self.scopes.len() as u32));
            self.scopes.push(Scope { start: offset.0, end: usize::MAX, parent });
        }
    }

    pub(super) fn around(&self, offset: UnitOffset) -> Option<UnitOffset> {
        let last =
            self.scopes[..self.scopes.partition_point(|scope| scope.start < offset.0)].last();
        std::iter::successors(last, |scope| self.scopes.get(scope.parent? as usize))
            .find(|scope| scope.end > offset.0)
            .map(|scope| UnitOffset(scope.start))
    }
}

fn is_scope(tag: gimli::DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_namespace
            | gimli::DW_TAG_class_type
            | gimli::DW_TAG_structure_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_enumeration_type
            | gimli::DW_TAG_subprogram
    )
}
