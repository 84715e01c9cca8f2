//! An ELF file's headers, as plain values that are the same for 32 and 64 bits.

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader as _};
use perfpipe_formats::Arch;

use super::compression::Packing;
use super::dynamic::DynamicSegment;
use super::error::ImageError;
use super::read::{slice, string_at};
use crate::build_id;

/// Headers of each kind that are read. Linked files have a few dozen.
const HEADERS: usize = 4096;
const SECTION_NAME_BYTES: usize = 64;

/// A part of the file that is loaded into memory.
pub(super) struct Segment {
    pub(super) offset: u64,
    pub(super) address: u64,
    pub(super) file_size: u64,
    pub(super) memory_size: u64,
    pub(super) is_executable: bool,
}

pub(super) struct SectionHeader {
    pub(super) name: String,
    pub(super) kind: elf::SectionType,
    pub(super) address: u64,
    pub(super) offset: u64,
    pub(super) size: u64,
    pub(super) is_code: bool,
    pub(super) packing: Option<Packing>,
    pub(super) unpacked: OnceLock<Result<Bytes, String>>,
}

pub(super) struct Layout {
    pub(super) is_64_bit: bool,
    pub(super) arch: Option<Arch>,
    pub(super) entry: u64,
    pub(super) build_id: Vec<u8>,
    pub(super) has_go_note: bool,
    dynamic_address: Option<u64>,
    pub(super) segments: Vec<Segment>,
    pub(super) sections: Vec<SectionHeader>,
}

impl Layout {
    pub(super) fn parse(file: &[u8]) -> Result<Self, ImageError> {
        let layout = match file {
            [0x7f, b'E', b'L', b'F', 1, 1, ..] => Self::parse_as::<FileHeader32<LE>>(file),
            [0x7f, b'E', b'L', b'F', 2, 1, ..] => Self::parse_as::<FileHeader64<LE>>(file),
            _ => return Err(ImageError::NotElf),
        };
        layout.map_err(|error| ImageError::Damaged(error.to_string()))
    }

    fn parse_as<Elf: FileHeader<Endian = LE>>(file: &[u8]) -> object::Result<Self> {
        let header = Elf::parse(file)?;
        let programs = header.program_headers(LE, file)?;
        let programs = &programs[..programs.len().min(HEADERS)];
        // A program runs without its section headers, so their loss is no error.
        let sections = header.section_headers(LE, file).unwrap_or_default();
        let names = header.shstrndx(LE, file).ok().and_then(|it| sections.get(it as usize));
        let names = names.and_then(|it| it.data(LE, file).ok()).unwrap_or_default();
        let sections = &sections[..sections.len().min(HEADERS)];

        let notes = sections.iter().map(|it| it.notes(LE, file));
        let notes = notes.chain(programs.iter().map(|it| it.notes(LE, file)));
        let notes = notes.flatten().flatten().flat_map(|it| it.map_while(Result::ok));
        let loaded = programs.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
        let mut layout = Self {
            is_64_bit: header.is_type_64(),
            arch: match header.e_machine(LE) {
                elf::EM_X86_64 => Some(Arch::X86_64),
                elf::EM_386 => Some(Arch::X86),
                elf::EM_AARCH64 => Some(Arch::Aarch64),
                _ => None,
            },
            entry: header.e_entry(LE).into(),
            build_id: build_id::of_bytes(file).unwrap_or_default(),
            has_go_note: notes.take(HEADERS).any(|note| note.name() == b"Go"),
            dynamic_address: None,
            segments: loaded.map(segment).collect(),
            sections: sections.iter().map(|it| section::<Elf>(it, names)).collect(),
        };
        for program in programs {
            let Segment { address, file_size, .. } = segment(program);
            match program.p_type(LE) {
                elf::PT_GNU_EH_FRAME => layout.add_unwind_tables(file, address, file_size),
                elf::PT_DYNAMIC => layout.add_dynamic(file, address),
                _ => {}
            }
        }
        Ok(layout)
    }

    /// The offsets from `address` to the end of its segment's bytes in the file.
    pub(super) fn file_range(&self, address: u64) -> Option<Range<u64>> {
        self.segments.iter().find_map(|segment| {
            let into = address.checked_sub(segment.address).filter(|&it| it < segment.file_size)?;
            let end = segment.offset.checked_add(segment.file_size)?;
            Some(segment.offset + into..end)
        })
    }

    pub(super) fn bytes_at<'a>(&self, file: &'a [u8], address: u64) -> &'a [u8] {
        let bytes = self.file_range(address).and_then(|Range { start, end }| {
            slice(file, start, end.min(file.len() as u64).saturating_sub(start))
        });
        bytes.unwrap_or_default()
    }

    pub(super) fn has_section(&self, name: &str) -> bool {
        self.sections.iter().any(|section| section.name == name)
    }

    /// Makes up the header of a section that the file describes only in its segments. `size` is
    /// cut to what the segment holds.
    pub(super) fn add_section(&mut self, file: &[u8], name: &str, address: u64, size: u64) {
        let Some(range) = self.file_range(address).filter(|_| !self.has_section(name)) else {
            return;
        };
        self.sections.push(SectionHeader {
            name: name.to_owned(),
            kind: elf::SHT_PROGBITS,
            address,
            offset: range.start,
            size: size.min(self.bytes_at(file, address).len() as u64),
            is_code: false,
            packing: None,
            unpacked: OnceLock::new(),
        });
    }

    pub(super) fn dynamic<'a>(&self, file: &'a [u8]) -> DynamicSegment<'a> {
        let bytes = self.dynamic_address.map_or(&[][..], |address| self.bytes_at(file, address));
        DynamicSegment { bytes, is_64_bit: self.is_64_bit }
    }

    fn add_dynamic(&mut self, file: &[u8], address: u64) {
        self.dynamic_address = Some(address);
        if !self.has_section(".dynsym") {
            let sections = self.dynamic(file).symbol_sections(|at| self.bytes_at(file, at));
            for (name, address, size) in sections.into_iter().flatten() {
                self.add_section(file, name, address, size);
            }
        }
    }

    fn add_unwind_tables(&mut self, file: &[u8], address: u64, size: u64) {
        self.add_section(file, ".eh_frame_hdr", address, size);
        let header = gimli::EhFrameHdr::new(self.bytes_at(file, address), gimli::LittleEndian);
        let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(address);
        let header = header.parse(&bases, if self.is_64_bit { 8 } else { 4 });
        if let Ok(frames) = header.and_then(|header| header.eh_frame_ptr().direct()) {
            self.add_section(file, ".eh_frame", frames, u64::MAX);
        }
    }
}

fn segment(header: &impl ProgramHeader<Endian = LE>) -> Segment {
    Segment {
        offset: header.p_offset(LE).into(),
        address: header.p_vaddr(LE).into(),
        file_size: header.p_filesz(LE).into(),
        memory_size: header.p_memsz(LE).into(),
        is_executable: header.p_flags(LE).0 & elf::PF_X.0 != 0,
    }
}

fn section<Elf: FileHeader<Endian = LE>>(
    header: &Elf::SectionHeader,
    names: &[u8],
) -> SectionHeader {
    let has = |flag: elf::SectionFlags| header.sh_flags(LE).0 & flag.0 != 0;
    let name = string_at(names, header.sh_name(LE) as usize);
    let name = String::from_utf8_lossy(&name[..name.len().min(SECTION_NAME_BYTES)]);
    let (name, packing) = match name.strip_prefix(".zdebug_") {
        Some(rest) => (format!(".debug_{rest}"), Some(Packing::Gnu)),
        None => (name.into_owned(), has(elf::SHF_COMPRESSED).then_some(Packing::Standard)),
    };
    SectionHeader {
        name,
        kind: header.sh_type(LE),
        address: header.sh_addr(LE).into(),
        offset: header.sh_offset(LE).into(),
        size: header.sh_size(LE).into(),
        is_code: has(elf::SHF_EXECINSTR),
        packing,
        unpacked: OnceLock::new(),
    }
}
