//! Opens the units of one DWARF file, and follows references between their entries.
//!
//! gimli's types borrow the file, so they are made afresh for each job from what [`Cache`] keeps.

use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock};

use gimli::{AttributeValue, DebugInfoOffset, SectionId, UnitOffset};
use rustc_hash::FxHashMap;

use super::scopes::Scopes;
use crate::image::Image;
use crate::lock;

pub(super) type Slice<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
pub(super) type Sections<'a> = gimli::Dwarf<Slice<'a>>;
pub(super) type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>, usize>;
type Header<'a> = gimli::UnitHeader<Slice<'a>, usize>;
pub(super) type LineProgram<'a> = gimli::IncompleteLineProgram<Slice<'a>, usize>;

/// The sections that naming reads, the largest first.
pub(super) const FOR_NAMES: [SectionId; 9] = [
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugStr,
    SectionId::DebugAbbrev,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStrOffsets,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
];

/// What a job reads. Location lists are large, and only variables need them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Names,
    Variables,
}

impl Need {
    /// The contents of a section, or nothing if it is not needed or not there.
    pub(super) fn read<'a>(self, image: &'a Image, id: SectionId, name: Option<&str>) -> Slice<'a> {
        let is_needed = match id {
            SectionId::DebugLoc | SectionId::DebugLocLists => self == Self::Variables,
            _ => FOR_NAMES.contains(&id),
        };
        let bytes = name.filter(|_| is_needed).map_or(&[][..], |name| image.contents(name));
        Slice::new(bytes, gimli::LittleEndian)
    }

    pub(super) fn sections(self, image: &Image) -> gimli::Result<Sections<'_>> {
        Sections::load(|id| Ok(self.read(image, id, Some(id.name()))))
    }
}

/// What has been learnt about one file's units.
#[derive(Default)]
pub(super) struct Cache {
    starts: OnceLock<Vec<usize>>,
    roots: Mutex<FxHashMap<usize, Arc<Root>>>,
    /// The tables that have been read. One is kept from its second use on: most serve one unit,
    /// but after dwz thousands of units share a few.
    abbreviations: Mutex<FxHashMap<usize, Option<Arc<gimli::Abbreviations>>>>,
    /// Names of functions, by the offsets of their unit and entry.
    pub(super) names: Mutex<FxHashMap<(usize, usize), Arc<str>>>,
}

/// What a unit's first entry says about the rest.
pub(super) struct Root {
    abbreviations: Arc<gimli::Abbreviations>,
    low_pc: u64,
    str_offsets_base: gimli::DebugStrOffsetsBase,
    addr_base: gimli::DebugAddrBase,
    loclists_base: gimli::DebugLocListsBase,
    rnglists_base: gimli::DebugRngListsBase,
    dwo_id: Option<gimli::DwoId>,
    pub(super) language: Option<gimli::DwLang>,
    scopes: OnceLock<Scopes>,
}

/// One file of DWARF, ready to be read.
#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    pub(super) sections: &'a Sections<'a>,
    pub(super) cache: &'a Cache,
    /// The cache of dwz's shared file, whose sections are `sections.sup`.
    pub(super) shared: Option<&'a Cache>,
    /// For split DWARF, the unit in the binary that stands for this file.
    pub(super) skeleton: Option<&'a Unit<'a>>,
}

pub(super) struct Unit<'a> {
    pub(super) file: File<'a>,
    pub(super) inner: gimli::Unit<Slice<'a>, usize>,
    pub(super) root: Arc<Root>,
}

/// An entry together with its unit.
#[derive(Clone)]
pub(super) struct Node<'a> {
    pub(super) unit: Rc<Unit<'a>>,
    pub(super) entry: Entry<'a>,
}

impl<'a> File<'a> {
    /// The offset of each unit, up to the first whose header is damaged.
    pub(super) fn unit_offsets(self) -> &'a [usize] {
        self.cache.starts.get_or_init(|| {
            self.sections.units().map_while(Result::ok).map(|header| header.offset().0).collect()
        })
    }

    pub(super) fn unit(self, offset: usize) -> gimli::Result<Unit<'a>> {
        let header = self.sections.unit_header(DebugInfoOffset(offset))?;
        let known = lock(&self.cache.roots).get(&offset).cloned();
        let root = match known {
            Some(root) => root,
            None => {
                let root = Arc::new(self.read_root(header)?);
                lock(&self.cache.roots).entry(offset).or_insert(root).clone()
            }
        };
        let inner = gimli::Unit {
            header,
            abbreviations: root.abbreviations.clone(),
            name: None,
            comp_dir: None,
            low_pc: root.low_pc,
            str_offsets_base: root.str_offsets_base,
            addr_base: root.addr_base,
            loclists_base: root.loclists_base,
            rnglists_base: root.rnglists_base,
            line_program: None,
            dwo_id: root.dwo_id,
        };
        Ok(Unit { file: self, inner, root })
    }

    /// The unit with its name, folder and line program. Nothing of it is kept.
    pub(super) fn whole_unit(self, offset: usize) -> gimli::Result<gimli::Unit<Slice<'a>>> {
        let header = self.sections.unit_header(DebugInfoOffset(offset))?;
        gimli::Unit::new_with_abbreviations(self.sections, header, self.abbreviations(&header)?)
    }

    /// The addresses of the unit's code. Units of types and declarations cost little to rule out.
    pub(super) fn code_of(self, header: Header<'a>) -> gimli::Result<gimli::RangeIter<Slice<'a>>> {
        let abbreviations = self.abbreviations(&header)?;
        if !header.entries_raw(&abbreviations, None)?.read_abbreviation()?.is_some_and(has_code) {
            return Ok(gimli::RangeIter::default());
        }
        let unit = gimli::Unit::new_with_abbreviations(self.sections, header, abbreviations)?;
        self.sections.unit_ranges(&unit)
    }

    fn abbreviations(self, header: &Header<'a>) -> gimli::Result<Arc<gimli::Abbreviations>> {
        let offset = header.debug_abbrev_offset().0;
        if let Some(Some(known)) = lock(&self.cache.abbreviations).get(&offset) {
            return Ok(known.clone());
        }
        let table = self.sections.abbreviations(header)?;
        let mut tables = lock(&self.cache.abbreviations);
        tables.entry(offset).and_modify(|kept| *kept = Some(table.clone())).or_default();
        Ok(table)
    }

    fn read_root(self, header: Header<'a>) -> gimli::Result<Root> {
        let mut unit = self.whole_unit(header.offset().0)?;
        if let Some(skeleton) = self.skeleton {
            unit.copy_relocated_attributes(&skeleton.inner);
        }
        let language = match unit.entry(header.root_offset())?.attr_value(gimli::DW_AT_language) {
            Some(AttributeValue::Language(language)) => Some(language),
            _ => None,
        };
        Ok(Root {
            abbreviations: unit.abbreviations,
            low_pc: unit.low_pc,
            str_offsets_base: unit.str_offsets_base,
            addr_base: unit.addr_base,
            loclists_base: unit.loclists_base,
            rnglists_base: unit.rnglists_base,
            dwo_id: unit.dwo_id,
            language,
            scopes: OnceLock::new(),
        })
    }

    fn node(self, offset: DebugInfoOffset) -> Option<Node<'a>> {
        let starts = self.unit_offsets();
        let start = starts[..starts.partition_point(|&start| start <= offset.0)].last()?;
        Node::new(self.unit(*start).ok()?.into(), UnitOffset(offset.0 - start))
    }
}

impl<'a> Unit<'a> {
    pub(super) fn offset(&self) -> usize {
        self.inner.header.offset().0
    }

    pub(super) fn ranges(&self, entry: &Entry<'a>) -> gimli::Result<gimli::RangeIter<Slice<'a>>> {
        self.file.sections.die_ranges(&self.inner, entry)
    }

    fn scopes(&self) -> &Scopes {
        self.root.scopes.get_or_init(|| {
            let mut scopes = Scopes::default();
            // Damage leaves later entries without a scope; the walk for functions reports it.
            let _ = self.walk(None, |depth, offset, abbreviation| {
                scopes.add(depth, offset, abbreviation);
                Ok(())
            });
            scopes
        })
    }

    /// Calls `visit` with the depth, offset and abbreviation of `first` and of each entry under
    /// it. Attributes are skipped, which is several times faster than reading them.
    pub(super) fn walk(
        &self,
        first: Option<UnitOffset>,
        mut visit: impl FnMut(isize, UnitOffset, &gimli::Abbreviation) -> gimli::Result<()>,
    ) -> gimli::Result<()> {
        let mut entries = self.inner.entries_raw(first)?;
        while !entries.is_empty() {
            let (depth, offset) = (entries.next_depth(), entries.next_offset());
            if let Some(abbreviation) = entries.read_abbreviation()? {
                visit(depth, offset, abbreviation)?;
                entries.skip_attributes(abbreviation.attributes())?;
            }
            if entries.next_depth() <= 0 {
                break;
            }
        }
        Ok(())
    }
}

impl<'a> Node<'a> {
    pub(super) fn new(unit: Rc<Unit<'a>>, offset: UnitOffset) -> Option<Self> {
        Some(Self { entry: unit.inner.entry(offset).ok()?, unit })
    }

    pub(super) fn string(&self, attribute: gimli::DwAt) -> Option<&'a [u8]> {
        let value = self.entry.attr_value(attribute)?;
        Some(self.unit.file.sections.attr_string(&self.unit.inner, value).ok()?.slice())
    }

    pub(super) fn number(&self, attribute: gimli::DwAt) -> Option<u64> {
        self.entry.attr(attribute)?.udata_value()
    }

    /// The entry that `attribute` refers to, in any unit of this file or of the shared one.
    pub(super) fn follow(&self, attribute: gimli::DwAt) -> Option<Self> {
        let file = self.unit.file;
        match self.entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => Self::new(self.unit.clone(), offset),
            AttributeValue::DebugInfoRef(offset) => file.node(offset),
            AttributeValue::DebugInfoRefSup(offset) => {
                let (sections, cache) = (file.sections.sup()?, file.shared?);
                File { sections, cache, shared: None, skeleton: None }.node(offset)
            }
            _ => None,
        }
    }

    /// The namespace, class or function in which it is declared.
    pub(super) fn scope(&self) -> Option<Self> {
        Self::new(self.unit.clone(), self.unit.scopes().around(self.entry.offset)?)
    }

    /// False in a unit built with `-g1`, where a function lists no parameters whatever it takes.
    pub(super) fn unit_has_types(&self) -> bool {
        self.unit.scopes().has_types
    }

    /// This entry, then those that it is an instance or a definition of.
    pub(super) fn origins(&self) -> impl Iterator<Item = Self> + use<'a> {
        /// Real chains have up to four entries; a damaged one can be a loop.
        const LENGTH: usize = 8;
        let origin = |node: &Self| {
            let origin = node.follow(gimli::DW_AT_abstract_origin);
            origin.or_else(|| node.follow(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), origin).take(LENGTH)
    }

    /// The children, with each of gcc's packs of template parameters replaced by what it holds.
    pub(super) fn unpacked_children(&self) -> impl Iterator<Item = Self> {
        self.children().flat_map(|child| match child.entry.tag {
            gimli::DW_TAG_GNU_formal_parameter_pack => child.children().collect(),
            _ => vec![child],
        })
    }

    pub(super) fn children(&self) -> impl Iterator<Item = Self> {
        let mut cursor = self.unit.inner.entries_at_offset(self.entry.offset).ok();
        let mut is_first = true;
        std::iter::from_fn(move || {
            let cursor = cursor.as_mut().filter(|_| self.entry.has_children)?;
            let entry = if std::mem::take(&mut is_first) {
                cursor.next_entry().and_then(|_| cursor.next_entry()).ok()?;
                cursor.current()
            } else {
                cursor.next_sibling().ok()?
            };
            Some(Self { unit: self.unit.clone(), entry: entry?.clone() })
        })
    }
}

pub(super) fn has_code(abbreviation: &gimli::Abbreviation) -> bool {
    let mut names = abbreviation.attributes().iter().map(|attribute| attribute.name());
    names.any(|name| name == gimli::DW_AT_low_pc || name == gimli::DW_AT_ranges)
}
