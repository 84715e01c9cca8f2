//! Finds the namespace, class or function in which an entry is declared. DWARF only points down.

use gimli::UnitOffset;

use super::unit::{Node, Unit};

struct Scope {
    start: usize,
    end: usize,
    parent: Option<u32>,
}

pub(super) struct Scopes {
    /// In the order of their offsets.
    scopes: Vec<Scope>,
    has_types: bool,
}

impl Scopes {
    fn new(unit: &Unit<'_>) -> Self {
        let mut scopes: Vec<Scope> = Vec::new();
        let mut open: Vec<(isize, u32)> = Vec::new();
        let mut has_types = false;
        // Damage leaves later entries without a scope; the walk for functions reports it.
        let _ = unit.walk(None, |depth, offset, abbreviation| {
            while let Some((_, closed)) = open.pop_if(|(level, _)| *level >= depth) {
                scopes[closed as usize].end = offset.0;
            }
            has_types = has_types
                || abbreviation.attributes().iter().any(|it| it.name() == gimli::DW_AT_type);
            if abbreviation.has_children() && is_scope(abbreviation.tag()) {
                let parent = open.last().map(|&(_, index)| index);
                open.push((depth, scopes.len() as u32));
                scopes.push(Scope { start: offset.0, end: usize::MAX, parent });
            }
            Ok(())
        });
        Self { scopes, has_types }
    }

    fn around(&self, offset: UnitOffset) -> Option<UnitOffset> {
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

impl Node<'_> {
    pub(super) fn scope(&self) -> Option<Self> {
        Self::new(self.unit.clone(), self.scopes().around(self.entry.offset)?)
    }

    /// False in a unit built with `-g1`, where a function lists no parameters whatever it takes.
    pub(super) fn unit_has_types(&self) -> bool {
        self.scopes().has_types
    }

    fn scopes(&self) -> &Scopes {
        self.unit.root.scopes.get_or_init(|| Scopes::new(&self.unit))
    }
}
