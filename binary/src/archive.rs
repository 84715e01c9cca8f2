//! Finds a library that is mapped from inside another file, as Android maps one from an APK.
//!
//! Such a member is stored without compression and starts on a page, whatever the archive's format.

use std::fs::File;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, ReadRef};

const PAGE_BYTES: u64 = 4096;
/// The largest member that is read.
const MEMBER_BYTES: u64 = 256 << 20;

/// Where the ELF file whose code is mapped from `offset` of `archive` starts, and its bytes.
pub fn member_at(archive: &File, offset: u64) -> Option<(u64, Bytes)> {
    let size = archive.metadata().ok()?.len();
    let starts = (1..=offset.min(size) / PAGE_BYTES).rev().map(|page| page * PAGE_BYTES);
    let is_elf = |&start: &u64| {
        let mut magic = [0; 4];
        archive.read_exact_at(&mut magic, start).is_ok() && magic == elf::ELFMAG
    };
    let start = starts.take((MEMBER_BYTES / PAGE_BYTES) as usize).find(is_elf)?;
    let cache = ReadCache::new(archive);
    let (rest, inside) = (cache.range(start, size - start), offset - start);
    let length = length_with_code_at::<FileHeader64<Endianness>>(rest, inside)
        .or_else(|| length_with_code_at::<FileHeader32<Endianness>>(rest, inside))?;
    let mut bytes = vec![0; Some(length).filter(|&it| it <= MEMBER_BYTES)? as usize];
    archive.read_exact_at(&mut bytes, start).ok()?;
    Some((start, bytes.into()))
}

/// The length of the ELF file with which `bytes` start, if the page at `offset` holds its code.
fn length_with_code_at<'a, Elf: FileHeader>(bytes: impl ReadRef<'a>, offset: u64) -> Option<u64> {
    let header = Elf::parse(bytes).ok()?;
    let endian = header.endian().ok().filter(|&it| header.e_phnum(it) != elf::PN_XNUM)?;
    let section_headers = u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian));
    let (mut length, mut has_code) =
        (section_headers.checked_add(header.e_shoff(endian).into())?, false);
    for segment in header.program_headers(endian, bytes).ok()? {
        let (start, size) = segment.file_range(endian);
        let end = start.checked_add(size)?;
        length = length.max(end);
        has_code |= segment.p_type(endian) == elf::PT_LOAD
            && segment.p_flags(endian).contains(elf::PF_X)
            && offset < end;
    }
    has_code.then_some(length)
}
