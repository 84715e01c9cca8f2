//! Finds the namespace, class or function in which an entry is declared. DWARF only points down.

use gimli::UnitOffset;

use super::unit::{Node, Unit};

struct Scope {
    start: usize,
    end: usize,
    parent: Option<u32>,
}

/// A unit's named scopes, in the order of their offsets.
pub(super) struct Scopes(Vec<Scope>);

impl Scopes {
    fn new(unit: &Unit<'_>) -> Self {
        let mut scopes: Vec<Scope> = Vec::new();
        let mut open: Vec<(isize, u32)> = Vec::new();
        // Damage leaves later entries without a scope; the walk for functions reports it.
        let _ = unit.walk(None, |depth, offset, abbreviation| {
            while let Some((_, closed)) = open.pop_if(|(level, _)| *level >= depth) {
                scopes[closed as usize].end = offset.0;
            }
            if abbreviation.has_children() && is_scope(abbreviation.tag()) {
                let parent = open.last().map(|&(_, index)| index);
                open.push((depth, scopes.len() as u32));
                scopes.push(Scope { start: offset.0, end: usize::MAX, parent });
            }
            Ok(())
        });
        Self(scopes)
    }

    fn around(&self, offset: UnitOffset) -> Option<UnitOffset> {
        let last = self.0[..self.0.partition_point(|scope| scope.start < offset.0)].last();
        std::iter::successors(last, |scope| self.0.get(scope.parent? as usize))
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

impl Node<'_> {
    pub(super) fn scope(&self) -> Option<Self> {
        let scopes = self.unit.root.scopes.get_or_init(|| Scopes::new(&self.unit));
        Self::new(self.unit.clone(), scopes.around(self.entry.offset)?)
    }
}
