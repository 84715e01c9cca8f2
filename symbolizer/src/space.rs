//! The executable memory of one process at one moment.

use std::sync::Arc;

use perfpipe_binary::{FileOffset, Image};
use perfpipe_formats::raw::Runtime;

use crate::address::RunAddress;
use crate::code_pages::CodePages;
use crate::module::Module;

/// One program in one process. Unlike a pid, it is never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProcessKey(pub(crate) u64);

/// Samples in flight keep the state that they were taken in, so a change copies what it touches.
/// Areas are therefore held in pages of at most this many.
const PAGE_AREAS: usize = 128;

#[derive(Clone)]
pub(crate) enum Backing {
    File(Arc<Module>),
    /// Memory that the process fills with code itself.
    Generated,
}

/// What else is known of an area of generated code.
#[derive(Clone, Default)]
pub(crate) enum Origin {
    #[default]
    Unknown,
    /// It is mapped from the file with this name, which is not ELF.
    File(Arc<str>),
    /// It has taken the place of this library's code at the area's offset, and may be a copy of it.
    Replaces(Arc<Module>),
}

#[derive(Clone)]
pub(crate) struct Area {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) offset: u64,
    pub(crate) backing: Backing,
    pub(crate) origin: Origin,
}

impl Area {
    pub(crate) fn file_offset(&self, address: RunAddress) -> FileOffset {
        FileOffset(address.0.wrapping_sub(self.start).wrapping_add(self.offset))
    }

    /// The run-time address of a byte of `image`, less its link-time address.
    pub(crate) fn displacement(&self, image: &Image) -> Option<u64> {
        // The first and last pages may be shared with other segments, which lie elsewhere.
        let middle = RunAddress(self.start + (self.end - self.start) / 2);
        [middle, RunAddress(self.start), RunAddress(self.end - 1)].into_iter().find_map(|address| {
            Some(address.0.wrapping_sub(image.link_address(self.file_offset(address))?.0))
        })
    }

    pub(crate) fn module(&self) -> Option<&Arc<Module>> {
        match &self.backing {
            Backing::File(module) => Some(module),
            Backing::Generated => None,
        }
    }

    fn own_or_replaced(&self) -> Option<&Arc<Module>> {
        match &self.origin {
            Origin::Replaces(module) => Some(module),
            Origin::Unknown | Origin::File(_) => self.module(),
        }
    }
}

/// Areas that do not overlap, in order of address.
#[derive(Clone, Default)]
pub(crate) struct AddressSpace {
    pub(crate) process: ProcessKey,
    /// Spaces with the same version have the same areas.
    pub(crate) version: u64,
    pub(crate) has_stubs: bool,
    /// The runtime whose script frames the samples have, if they have any.
    pub(crate) interpreter: Option<Arc<Runtime>>,
    /// The path of the first file of code that was mapped.
    pub(crate) program: Option<Arc<[u8]>>,
    pub(crate) code: CodePages,
    /// No page is empty.
    pages: Vec<Arc<Vec<Area>>>,
}

impl AddressSpace {
    pub(crate) fn process(&self) -> ProcessKey {
        self.process
    }

    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    /// Whether the generated code is known to include call-through stubs without frame pointers.
    pub(crate) fn has_stubs(&self) -> bool {
        self.has_stubs
    }

    pub(crate) fn area(&self, address: RunAddress) -> Option<&Area> {
        self.at_or_below(address).filter(|area| address.0 < area.end)
    }

    pub(crate) fn module(&self, address: RunAddress) -> Option<&Arc<Module>> {
        self.area(address)?.module()
    }

    /// The last area that starts at or below `address`.
    pub(crate) fn at_or_below(&self, address: RunAddress) -> Option<&Area> {
        let page = self.pages.get(self.page_for(address.0))?;
        page[..page.partition_point(|area| area.start <= address.0)].last()
    }

    pub(crate) fn areas(&self) -> impl Iterator<Item = &Area> {
        self.pages.iter().flat_map(|page| page.iter())
    }

    pub(crate) fn modules(&self) -> impl Iterator<Item = &Arc<Module>> {
        self.areas().filter_map(Area::own_or_replaced)
    }

    pub(crate) fn overlaps(&self, start: u64, end: u64) -> bool {
        start < end && self.at_or_below(RunAddress(end - 1)).is_some_and(|area| area.end > start)
    }

    /// Adds `area`, which must not overlap another.
    pub(crate) fn insert(&mut self, area: Area) {
        let index = self.page_for(area.start);
        let Some(page) = self.pages.get_mut(index).map(Arc::make_mut) else {
            return self.pages.push(Arc::new(vec![area]));
        };
        page.insert(page.partition_point(|other| other.start < area.start), area);
        if page.len() > PAGE_AREAS {
            let upper = page.split_off(PAGE_AREAS / 2);
            self.pages.insert(index + 1, Arc::new(upper));
        }
    }

    /// Unmaps `start..end`, keeping the parts of areas that lie outside it.
    pub(crate) fn remove(&mut self, start: u64, end: u64) {
        while self.overlaps(start, end) {
            let index = self.page_for(end - 1);
            let page = Arc::make_mut(&mut self.pages[index]);
            let area = page.remove(page.partition_point(|area| area.start < end) - 1);
            if page.is_empty() {
                self.pages.remove(index);
            }
            if area.end > end {
                let offset = area.file_offset(RunAddress(end)).0;
                self.insert(Area { start: end, offset, ..area.clone() });
            }
            if area.start < start {
                self.insert(Area { end: start, ..area });
            }
        }
    }

    /// Backs with `new` every area of the module whose serial number is `old`.
    pub(crate) fn replace(&mut self, old: u32, new: &Arc<Module>) {
        let is_old = |area: &Area| area.own_or_replaced().is_some_and(|it| it.serial == old);
        for page in self.pages.iter_mut().filter(|page| page.iter().any(is_old)) {
            for area in Arc::make_mut(page).iter_mut().filter(|area| is_old(area)) {
                match area.backing {
                    Backing::File(_) => area.backing = Backing::File(Arc::clone(new)),
                    Backing::Generated => area.origin = Origin::Replaces(Arc::clone(new)),
                }
            }
        }
    }

    fn page_for(&self, address: u64) -> usize {
        self.pages.partition_point(|page| page[0].start <= address).saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn each_address_has_the_offset_of_its_latest_mapping(
            changes in prop::collection::vec((0..3000u64, 1..12u64, any::<Option<u32>>()), 0..900),
        ) {
            let mut space = AddressSpace::default();
            let mut expected = vec![None; 3020];
            for (start, length, offset) in changes {
                let (end, offset) = (start + length, offset.map(u64::from));
                let before = space.clone();
                space.remove(start, end);
                if let Some(offset) = offset {
                    let (backing, origin) = (Backing::Generated, Origin::Unknown);
                    space.insert(Area { start, end, offset, backing, origin });
                }
                prop_assert_eq!(offset_at(&before, start), expected[start as usize]);
                for address in start..end {
                    expected[address as usize] = offset.map(|offset| offset + address - start);
                }
            }
            let found: Vec<_> = (0..3020).map(|address| offset_at(&space, address)).collect();
            prop_assert_eq!(found, expected);
        }
    }

    fn offset_at(space: &AddressSpace, address: u64) -> Option<u64> {
        space.area(RunAddress(address)).map(|area| area.file_offset(RunAddress(address)).0)
    }
}
