//! GNU build ids: reading one, which touches only a file's headers and notes, and the paths that
//! it names.

use std::fs::File;
use std::path::{Path, PathBuf};

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endianness, ReadCache, ReadRef};
use perfpipe_formats::text::hex;

/// Where the system keeps its debug files.
pub(crate) const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Bounds on what a hostile file can make us read.
const NOTE_BYTES: u64 = 64 << 10;
const NOTE_LISTS: usize = 64;
const BUILD_ID_BYTES: usize = 64;

/// The build id of `file`, which is empty if it has none. `None` if the file is not ELF.
pub fn of_file(file: &File) -> Option<Vec<u8>> {
    of_image(&ReadCache::new(file))
}

/// The same for a file in memory.
pub fn of_bytes(image: &[u8]) -> Option<Vec<u8>> {
    of_image(image)
}

fn of_image<'a>(image: impl ReadRef<'a>) -> Option<Vec<u8>> {
    let id = match FileHeader64::<Endianness>::parse(image) {
        Ok(header) => find(header, image),
        Err(_) => find(FileHeader32::<Endianness>::parse(image).ok()?, image),
    };
    Some(id.unwrap_or_default().to_vec())
}

/// The build id among bare notes, as the kernel shows its own and its modules'.
pub fn of_notes(notes: &[u8]) -> Vec<u8> {
    let endian = Endianness::default();
    let notes = NoteIterator::<FileHeader64<Endianness>>::new(endian, 4, notes).ok();
    notes.and_then(|notes| among(notes, endian)).unwrap_or_default().to_vec()
}

/// `.build-id/ab/cdef`: the file's name in a folder of debug files or in perf's cache.
pub fn link(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    Some(format!(".build-id/{first:02x}/{}", hex(rest)).into())
}

/// The name of its debug file in a folder of debug files.
pub(crate) fn debug_link(build_id: &[u8]) -> Option<PathBuf> {
    Some(link(build_id)?.with_extension("debug"))
}

/// The path at which a debug package puts its debug file.
pub fn system_debug_file(build_id: &[u8]) -> Option<PathBuf> {
    Some(Path::new(SYSTEM_DEBUG_FOLDER).join(debug_link(build_id)?))
}

fn find<'a, Elf: FileHeader>(header: &Elf, image: impl ReadRef<'a>) -> Option<&'a [u8]> {
    let endian = header.endian().ok()?;
    // This value says that the true count is in a section header, and can be anything.
    if header.e_phnum(endian) == elf::PN_XNUM {
        return None;
    }
    let segments = header.program_headers(endian, image).ok()?.iter();
    let in_segment = segments
        .filter(|segment| segment.p_filesz(endian).into() <= NOTE_BYTES)
        .filter_map(|segment| segment.notes(endian, image).ok()?)
        .take(NOTE_LISTS)
        .find_map(|notes| among(notes, endian));
    if in_segment.is_some() || header.e_shnum(endian) == 0 {
        return in_segment;
    }
    // Go's linker leaves the note outside any segment of notes.
    let sections = header.section_headers(endian, image).ok()?.iter();
    sections
        .filter(|section| section.sh_size(endian).into() <= NOTE_BYTES)
        .filter_map(|section| section.notes(endian, image).ok()?)
        .take(NOTE_LISTS)
        .find_map(|notes| among(notes, endian))
}

fn among<Elf: FileHeader>(notes: NoteIterator<'_, Elf>, endian: Elf::Endian) -> Option<&[u8]> {
    let mut gnu = notes.map_while(Result::ok).filter(|note| note.name() == elf::ELF_NOTE_GNU);
    let id = gnu.find(|note| note.n_type(endian) == elf::NT_GNU_BUILD_ID)?.desc();
    (id.len() <= BUILD_ID_BYTES).then_some(id)
}
