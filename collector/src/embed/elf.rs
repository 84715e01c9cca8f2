//! Reads GNU build ids, touching only an image's headers and notes.

use std::fs::File;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endianness, ReadCache, ReadRef};

/// Bounds on what a hostile file can make the collector read.
const NOTE_BYTES: u64 = 64 << 10;
const NOTE_LISTS: usize = 64;

/// The build id of `file`, which is empty if it has none. `None` if the file is not ELF.
pub(super) fn build_id_of_file(file: &File) -> Option<Vec<u8>> {
    build_id(&ReadCache::new(file))
}

/// The same for any image.
pub(super) fn build_id<'a>(image: impl ReadRef<'a>) -> Option<Vec<u8>> {
    let id = match FileHeader64::<Endianness>::parse(image) {
        Ok(header) => find(header, image),
        Err(_) => find(FileHeader32::<Endianness>::parse(image).ok()?, image),
    };
    Some(id.unwrap_or_default().to_vec())
}

/// The build id among bare notes, as the kernel shows its own and its modules'.
pub(super) fn build_id_of_notes(notes: &[u8]) -> Vec<u8> {
    let endian = Endianness::default();
    let notes = NoteIterator::<FileHeader64<Endianness>>::new(endian, 4, notes).ok();
    notes.and_then(|notes| among(notes, endian)).unwrap_or_default().to_vec()
}

fn find<'a, Elf: FileHeader>(header: &Elf, image: impl ReadRef<'a>) -> Option<&'a [u8]> {
    let endian = header.endian().ok()?;
    // These two values say that the true count is elsewhere, and can be anything.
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
    gnu.find(|note| note.n_type(endian) == elf::NT_GNU_BUILD_ID).map(|note| note.desc())
}
