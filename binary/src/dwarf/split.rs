//! Split DWARF: a unit whose entries are in a `.dwo` file, or in the binary's `.dwp` package.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use gimli::{DwarfPackage, DwoId, SectionId};

use super::unit::{Cache, File, Need, Sections, Slice, Unit};
use crate::image::Image;
use crate::search::{DebugFile, Finder};

/// The binary's package, once it has been looked for.
pub(super) type Package = OnceLock<Option<DebugFile>>;

/// Where the entries of one skeleton unit are.
pub(super) struct Split {
    pub(super) file: DebugFile,
    id: DwoId,
    offset: usize,
    cache: Cache,
}

impl Split {
    /// Finds the entries for `skeleton`; an ordinary unit has none elsewhere.
    pub(super) fn find(skeleton: &Unit<'_>, package: &Package, finder: &Finder) -> Option<Self> {
        let (id, parent) = (skeleton.inner.dwo_id?, skeleton.file.sections);
        let locate = |image: &Image| unit_offset(&sections(image, id, parent, Need::Names)?, id);
        let in_file = |file: DebugFile| {
            Some(Self { offset: locate(&file.image)?, file, id, cache: Cache::default() })
        };
        let is_package = |image: &Image| image.has_section(".debug_cu_index");
        let package = package.get_or_init(|| finder.package(is_package));
        if let Some(split) = package.clone().and_then(in_file) {
            return Some(split);
        }
        let whole = skeleton.file.whole_unit(skeleton.offset()).ok()?;
        let name = parent.attr_string(&whole, whole.dwo_name().ok()??).ok()?;
        let folder = whole.comp_dir.map_or(Path::new(""), path);
        finder.split(folder, path(name), |image| locate(image).is_some()).and_then(in_file)
    }

    /// Runs `job` on the unit that has the entries.
    pub(super) fn with_unit<T>(
        &self,
        skeleton: &Unit<'_>,
        need: Need,
        job: impl FnOnce(Unit<'_>) -> T,
    ) -> gimli::Result<T> {
        let sections = sections(&self.file.image, self.id, skeleton.file.sections, need);
        let sections = &sections.ok_or(gimli::Error::MissingSplitUnit)?;
        let file = File { sections, cache: &self.cache, shared: None, skeleton: Some(skeleton) };
        Ok(job(file.unit(self.offset)?))
    }
}

fn path(bytes: Slice<'_>) -> &Path {
    Path::new(OsStr::from_bytes(bytes.slice()))
}

fn sections<'a>(
    image: &'a Image,
    id: DwoId,
    parent: &Sections<'a>,
    need: Need,
) -> Option<Sections<'a>> {
    if image.has_section(".debug_cu_index") {
        // The index has each unit's part of every section, needed or not.
        let slice = |bytes| Slice::new(bytes, gimli::LittleEndian);
        let read = |id: SectionId| {
            gimli::Result::Ok(slice(id.dwo_name().map_or(&[], |name| image.contents(name))))
        };
        return DwarfPackage::load(read, slice(&[])).ok()?.find_cu(id, parent).ok()?;
    }
    let read = |id: SectionId| gimli::Result::Ok(need.read(image, id, id.dwo_name()));
    let mut sections = Sections::load(read).ok()?;
    sections.make_dwo(parent);
    Some(sections)
}

fn unit_offset(sections: &Sections<'_>, id: DwoId) -> Option<usize> {
    let has_id = |header: &gimli::UnitHeader<_>| match header.type_() {
        gimli::UnitType::SplitCompilation(found) => found == id,
        // Before DWARF 5, the id is an attribute.
        gimli::UnitType::Compilation => {
            sections.unit(*header).is_ok_and(|it| it.dwo_id == Some(id))
        }
        _ => false,
    };
    sections.units().map_while(Result::ok).find(has_id).map(|header| header.offset().0)
}
