//! Two answers from the unwind tables, for annotation and probes: where a function without a
//! symbol starts and ends, and where a function's frame is.

use std::ops::Range;

use gimli::{BaseAddresses, CfaRule, LittleEndian, UnwindSection};

use super::Binary;

type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;

pub(super) struct Frame {
    pub(super) function: Range<u64>,
    /// The DWARF register and the offset from it that give the canonical frame address.
    pub(super) base: Option<(u16, i64)>,
}

impl Binary {
    pub(super) fn frame(&self, address: u64) -> Option<Frame> {
        let address_size = if self.image.is_64_bit() { 8 } else { 4 };
        let in_eh_frame = || {
            let section = self.image.section(".eh_frame")?;
            let mut table = gimli::EhFrame::new(section.bytes, LittleEndian);
            table.set_address_size(address_size);
            table.set_vendor(self.vendor());
            find(&table, &BaseAddresses::default().set_eh_frame(section.address.0), address)
        };
        let in_debug_frame = || {
            let section = self.image.section(".debug_frame");
            let section = section.or_else(|| self.debug_image()?.section(".debug_frame"))?;
            let mut table = gimli::DebugFrame::new(section.bytes, LittleEndian);
            table.set_address_size(address_size);
            table.set_vendor(self.vendor());
            find(&table, &BaseAddresses::default(), address)
        };
        in_eh_frame().or_else(in_debug_frame)
    }

    fn vendor(&self) -> gimli::Vendor {
        match self.image.arch() {
            Some(perfpipe_formats::Arch::Aarch64) => gimli::Vendor::AArch64,
            _ => gimli::Vendor::Default,
        }
    }
}

fn find<'a, T>(table: &T, bases: &BaseAddresses, address: u64) -> Option<Frame>
where
    T: UnwindSection<Slice<'a>>,
{
    let entry = table.fde_for_address(bases, address, T::cie_from_offset).ok()?;
    let mut context = gimli::UnwindContext::new();
    let row = entry.unwind_info_for_address(table, bases, &mut context, address);
    let base = match row.map(|row| row.cfa()) {
        Ok(CfaRule::RegisterAndOffset { register, offset }) => Some((register.0, *offset)),
        _ => None,
    };
    Some(Frame { function: entry.initial_address()..entry.end_address(), base })
}
