//! The bytes of one ELF file, found by section name, address or offset.

mod compression;
mod contents;
mod dynamic;
mod error;
mod layout;
#[allow(unsafe_code)]
mod mapping;
mod read;

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use object::elf;
use perfpipe_formats::Arch;

use crate::open::{open_regular, open_regular_in};
use crate::{FileOffset, LinkAddress, file_io};
pub(super) use compression::unpack_xz;
use contents::Contents;
pub use error::ImageError;
use layout::{Layout, SectionHeader, Segment};
pub(super) use read::{array, slice, string_at, word};

/// The contents of a section, decompressed.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Section<'a> {
    /// Where the section is loaded; 0 if it is not.
    pub address: LinkAddress,
    /// What it holds.
    pub bytes: &'a [u8],
}

/// An ELF file: a program, a library or a debug file.
pub struct Image {
    contents: Contents,
    layout: Layout,
}

impl Image {
    /// Opens the regular file at `path`.
    pub fn open(path: &Path) -> Result<Self, ImageError> {
        Self::from_file(open_regular(path)?)
    }

    /// Reads the headers of `file`; the rest of a large file is mapped and read when needed.
    pub fn from_file(file: File) -> Result<Self, ImageError> {
        Self::from_contents(Contents::from_file(file, false)?)
    }

    /// Opens `path`, under `root` if that is given, and fails if its file system does not answer.
    pub(crate) fn open_unless_hung(root: Option<&Path>, path: &Path) -> Result<Self, ImageError> {
        let (root, path) = (root.map(Path::to_owned), path.to_owned());
        let inside = path.strip_prefix("/").unwrap_or(&path);
        let whole = root.as_ref().map_or_else(|| path.clone(), |root| root.join(inside));
        let opened = file_io::run(&whole.clone(), move || {
            let file =
                root.map_or_else(|| open_regular(&path), |root| open_regular_in(&root, &path))?;
            Self::from_contents(Contents::from_file(file, file_io::is_remote(&whole))?)
        });
        opened.map_err(std::io::Error::from)?
    }

    /// Uses a file that is already in memory.
    pub fn from_bytes(bytes: Bytes) -> Result<Self, ImageError> {
        Self::from_contents(Contents::Memory(bytes))
    }

    fn from_contents(contents: Contents) -> Result<Self, ImageError> {
        Ok(Self { layout: Layout::parse(contents.bytes())?, contents })
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        self.contents.bytes()
    }

    /// The GNU build id, which is empty if the file has none.
    pub fn build_id(&self) -> &[u8] {
        &self.layout.build_id
    }

    /// The instruction set, if it is one that perfpipe knows.
    pub fn arch(&self) -> Option<Arch> {
        self.layout.arch
    }

    /// The address at which the program starts.
    pub fn entry(&self) -> LinkAddress {
        LinkAddress(self.layout.entry)
    }

    /// Whether the file was rewritten or shrank after it was mapped, so that what was read from
    /// it cannot be trusted.
    #[doc(hidden)]
    pub fn has_changed(&self) -> bool {
        self.contents.has_changed()
    }

    /// The address of the byte at `offset`. Past a segment's bytes in the file lies its `.bss`.
    ///
    /// Give the offset of the byte itself, not of its page: lld lets segments share a page.
    #[doc(hidden)]
    pub fn link_address(&self, offset: FileOffset) -> Option<LinkAddress> {
        let within = |size: fn(&Segment) -> u64| {
            self.layout.segments.iter().find_map(|segment| {
                let into = offset.0.checked_sub(segment.offset)?;
                segment.address.checked_add(into).filter(|_| into < size(segment))
            })
        };
        within(|it| it.file_size).or_else(|| within(|it| it.memory_size)).map(LinkAddress)
    }

    /// Where the byte at `address` is in the file.
    pub fn file_offset(&self, address: LinkAddress) -> Option<FileOffset> {
        self.layout.file_range(address.0).map(|range| FileOffset(range.start))
    }

    /// The bytes from `address` to the end of its segment; none if the file has none there.
    #[doc(hidden)]
    pub fn bytes_at(&self, address: LinkAddress) -> &[u8] {
        self.layout.bytes_at(self.bytes(), address.0)
    }

    /// The section called `name`, if it has contents that can be read.
    #[doc(hidden)]
    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        self.try_section(name).ok()?
    }

    /// Like [`Self::section`], but tells a damaged section from one that is absent.
    pub(super) fn try_section(&self, name: &str) -> Result<Option<Section<'_>>, ImageError> {
        let Some(header) = self.header(name) else { return Ok(None) };
        let damaged = |why: &str| ImageError::Damaged(format!("{name} {why}"));
        let stored = slice(self.bytes(), header.offset, header.size)
            .ok_or_else(|| damaged("lies past the end of the file"))?;
        let bytes = match header.packing {
            None => stored,
            Some(packing) => {
                let unpack = || compression::unpack(packing, self.is_64_bit(), stored);
                header.unpacked.get_or_init(unpack).as_ref().map_err(|why| damaged(why))?
            }
        };
        Ok(Some(Section { address: LinkAddress(header.address), bytes }))
    }

    /// The contents of a section; none if it is absent or damaged.
    pub(super) fn contents(&self, name: &str) -> &[u8] {
        self.section(name).map_or(&[], |section| section.bytes)
    }

    pub(super) fn has_section(&self, name: &str) -> bool {
        self.header(name).is_some()
    }

    /// How many bytes must still be decompressed before the section can be read.
    pub(super) fn packed_size(&self, name: &str) -> u64 {
        let header = self.header(name).filter(|it| it.packing.is_some());
        header.filter(|it| it.unpacked.get().is_none()).map_or(0, |it| it.size)
    }

    /// Whether Go's linker made it.
    pub fn is_go(&self) -> bool {
        self.has_section(".go.buildinfo")
    }

    /// Its `DT_RPATH` and its `DT_RUNPATH`: lists of folders in which the loader looks for
    /// libraries.
    pub fn library_folders(&self) -> [&[u8]; 2] {
        [elf::DT_RPATH, elf::DT_RUNPATH].map(|tag| {
            let offset = self.layout.dynamic(self.bytes()).value(tag);
            offset.map_or(&[][..], |offset| string_at(self.contents(".dynstr"), offset as usize))
        })
    }

    pub(super) fn has_go_note(&self) -> bool {
        self.layout.has_go_note
    }

    pub(super) fn is_64_bit(&self) -> bool {
        self.layout.is_64_bit
    }

    /// The addresses of each segment, and whether it holds code.
    pub(super) fn segments(&self) -> impl DoubleEndedIterator<Item = (Range<u64>, bool)> {
        self.layout.segments.iter().map(|segment| {
            let end = segment.address.saturating_add(segment.memory_size);
            (segment.address..end, segment.is_executable)
        })
    }

    /// The addresses of the section of code that holds `address`, or of its segment in a file
    /// without section headers.
    pub(super) fn code_around(&self, address: u64) -> Option<Range<u64>> {
        let mut code = self.layout.sections.iter().filter(|it| it.is_code).peekable();
        if code.peek().is_none() {
            let mut code = self.segments().filter_map(|(range, is_code)| is_code.then_some(range));
            return code.find(|range| range.contains(&address));
        }
        code.map(|it| it.address..it.address.saturating_add(it.size))
            .find(|range| range.contains(&address))
    }

    fn header(&self, name: &str) -> Option<&SectionHeader> {
        let mut headers = self.layout.sections.iter();
        headers.find(|it| it.name == name && it.kind != elf::SHT_NOBITS && it.size > 0)
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut image = formatter.debug_struct("Image");
        image
            .field("build_id", &perfpipe_formats::text::hex(self.build_id()))
            .finish_non_exhaustive()
    }
}
