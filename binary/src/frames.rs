//! Finds the call frame information of an address: in `.eh_frame`, then in `.debug_frame`.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian,
    UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow,
};
use perfpipe_formats::Arch;

use super::{Binary, Image};
use crate::LinkAddress;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;
/// Each function's first address with its entry's offset, in order of address.
type Index = OnceLock<Vec<(u64, usize)>>;

/// The indexes of one file's tables, each built if and when it is needed.
#[derive(Default)]
pub(super) struct FrameIndexes {
    eh_frame: Index,
    debug_frame: Index,
    separate_debug_frame: Index,
}

/// What a table says of one function.
pub struct FrameEntry<'a> {
    /// The frame description entry.
    pub entry: Entry<'a>,
    table: Table<'a>,
}

enum Table<'a> {
    Eh(EhFrame<Bytes<'a>>, BaseAddresses),
    Debug(DebugFrame<Bytes<'a>>),
}

impl Binary {
    /// The call frame information that covers an address.
    pub fn frame_entry(&self, LinkAddress(address): LinkAddress) -> Option<FrameEntry<'_>> {
        let FrameIndexes { eh_frame, debug_frame, separate_debug_frame } = &self.frame_indexes;
        in_eh_frame(&self.image, eh_frame, address)
            .or_else(|| in_debug_frame(&self.image, debug_frame, address))
            .or_else(|| in_debug_frame(self.debug_image()?, separate_debug_frame, address))
    }

    /// The DWARF register and the offset from it that give the canonical frame address.
    pub(super) fn frame_base(&self, address: LinkAddress) -> Option<(u16, i64)> {
        match self.frame_entry(address)?.row(address, &mut UnwindContext::new())?.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Some((register.0, *offset)),
            CfaRule::Expression(_) => None,
        }
    }
}

impl<'a> FrameEntry<'a> {
    /// The function's first byte.
    pub fn start(&self) -> LinkAddress {
        LinkAddress(self.entry.initial_address())
    }

    pub(super) fn function(&self) -> Range<u64> {
        self.entry.initial_address()..self.entry.end_address()
    }

    /// `None` if the entry is damaged.
    pub fn row<'c>(
        &self,
        LinkAddress(address): LinkAddress,
        context: &'c mut UnwindContext<usize>,
    ) -> Option<&'c UnwindTableRow<usize>> {
        let row = match &self.table {
            Table::Eh(section, bases) => {
                self.entry.unwind_info_for_address(section, bases, context, address)
            }
            Table::Debug(section) => {
                let bases = BaseAddresses::default();
                self.entry.unwind_info_for_address(section, &bases, context, address)
            }
        };
        row.ok()
    }

    /// The bytes of an expression in one of the rows.
    pub fn code(&self, at: &UnwindExpression<usize>) -> Option<&'a [u8]> {
        let expression = match &self.table {
            Table::Eh(section, _) => at.get(section),
            Table::Debug(section) => at.get(section),
        };
        Some(expression.ok()?.0.slice())
    }
}

/// The bounds of the function at `address`, by `.eh_frame` alone.
pub(crate) fn function_at(image: &Image, address: u64) -> Option<Range<u64>> {
    Some(in_eh_frame(image, &Index::new(), address)?.function())
}

fn in_eh_frame<'a>(image: &'a Image, index: &Index, address: u64) -> Option<FrameEntry<'a>> {
    let bytes = image.section(".eh_frame")?;
    let mut section = EhFrame::new(bytes.bytes, LittleEndian);
    section.set_address_size(word(image));
    section.set_vendor(vendor(image));
    let header = image.section(".eh_frame_hdr");
    let bases = BaseAddresses::default()
        .set_eh_frame(bytes.address.0)
        .set_eh_frame_hdr(header.as_ref().map_or(0, |header| header.address.0));
    let header = header
        .and_then(|at| EhFrameHdr::new(at.bytes, LittleEndian).parse(&bases, word(image)).ok());
    let offset = match header.as_ref().and_then(|header| header.table()) {
        Some(table) => {
            let pointer = table.lookup(address, &bases).ok()?.direct().ok()?;
            pointer.checked_sub(bytes.address.0)? as usize
        }
        None => search(index, &section, &bases, address)?,
    };
    let entry = entry_at(&section, &bases, offset, address)?;
    Some(FrameEntry { entry, table: Table::Eh(section, bases) })
}

fn in_debug_frame<'a>(image: &'a Image, index: &Index, address: u64) -> Option<FrameEntry<'a>> {
    let mut section = DebugFrame::new(image.section(".debug_frame")?.bytes, LittleEndian);
    section.set_address_size(word(image));
    section.set_vendor(vendor(image));
    let bases = BaseAddresses::default();
    let offset = search(index, &section, &bases, address)?;
    let entry = entry_at(&section, &bases, offset, address)?;
    Some(FrameEntry { entry, table: Table::Debug(section) })
}

fn word(image: &Image) -> u8 {
    if image.is_64_bit() { 8 } else { 4 }
}

fn vendor(image: &Image) -> gimli::Vendor {
    if image.arch() == Some(Arch::Aarch64) {
        gimli::Vendor::AArch64
    } else {
        gimli::Vendor::Default
    }
}

fn entry_at<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
    address: u64,
) -> Option<Entry<'a>> {
    let entry = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    entry.contains(address).then_some(entry)
}

/// The offset of the last entry that starts at or below `address`.
fn search<'a, S: UnwindSection<Bytes<'a>>>(
    index: &Index,
    section: &S,
    bases: &BaseAddresses,
    address: u64,
) -> Option<usize> {
    let index = index.get_or_init(|| {
        let mut index = Vec::new();
        let mut entries = section.entries(bases);
        while let Ok(Some(entry)) = entries.next() {
            // Linkers leave the entries of discarded functions behind, at address 0.
            if let CieOrFde::Fde(entry) = entry
                && let Ok(entry) = entry.parse(S::cie_from_offset)
                && entry.initial_address() != 0
                && entry.len() != 0
            {
                index.push((entry.initial_address(), entry.offset()));
            }
        }
        index.sort_unstable();
        index
    });
    let below = index.partition_point(|&(start, _)| start <= address);
    index[..below].last().map(|&(_, offset)| offset)
}
