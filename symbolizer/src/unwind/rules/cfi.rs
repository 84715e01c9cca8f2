//! Reads rules from call frame information: `.eh_frame`, then `.debug_frame`.

use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};
use perfpipe_formats::named::StackEnd;

use crate::address::LinkAddress;
use crate::binary::{Binary, Image};
use crate::unwind::registers::{Abi, REGISTERS};
use crate::unwind::rule::{Cfa, Recover, Rule, Table};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;
/// Each function's first address with its entry's offset, in order of address.
type Index = OnceLock<Vec<(u64, usize)>>;

/// Memory that reading a rule reuses.
#[derive(Default)]
pub(crate) struct Scratch(UnwindContext<usize>);

/// The indexes of one file's tables, each built if and when it is needed.
#[derive(Default)]
pub(crate) struct Cfi {
    eh_frame: Index,
    debug_frame: Index,
    separate_debug_frame: Index,
}

enum Found<'a> {
    Eh(EhFrame<Bytes<'a>>, BaseAddresses, Entry<'a>),
    Debug(DebugFrame<Bytes<'a>>, Entry<'a>),
}

impl Cfi {
    pub(super) fn rule(
        &self,
        binary: &Binary,
        abi: &Abi,
        address: LinkAddress,
        Scratch(context): &mut Scratch,
    ) -> Option<Rule> {
        let rule = match self.find(binary, abi, address)? {
            Found::Eh(section, bases, entry) => {
                read(&section, &bases, &entry, abi, address, context)
            }
            Found::Debug(section, entry) => {
                read(&section, &BaseAddresses::default(), &entry, abi, address, context)
            }
        };
        Some(rule.unwrap_or(Rule::Stop(StackEnd::BadUnwindInfo)))
    }

    /// The start of the function that a table puts `address` in.
    pub(crate) fn function_start(
        &self,
        binary: &Binary,
        abi: &Abi,
        address: LinkAddress,
    ) -> Option<LinkAddress> {
        let (Found::Eh(_, _, entry) | Found::Debug(_, entry)) = self.find(binary, abi, address)?;
        Some(LinkAddress(entry.initial_address()))
    }

    fn find<'a>(&self, binary: &'a Binary, abi: &Abi, address: LinkAddress) -> Option<Found<'a>> {
        self.in_eh_frame(binary.image(), abi, address.0)
            .or_else(|| in_debug_frame(binary.image(), &self.debug_frame, abi, address.0))
            .or_else(|| {
                in_debug_frame(binary.debug_image()?, &self.separate_debug_frame, abi, address.0)
            })
    }

    fn in_eh_frame<'a>(&self, image: &'a Image, abi: &Abi, address: u64) -> Option<Found<'a>> {
        let bytes = image.section(".eh_frame")?;
        let mut section = EhFrame::new(bytes.bytes, LittleEndian);
        section.set_address_size(abi.word);
        section.set_vendor(vendor(abi));
        let header = image.section(".eh_frame_hdr");
        let bases = BaseAddresses::default()
            .set_eh_frame(bytes.address.0)
            .set_eh_frame_hdr(header.as_ref().map_or(0, |header| header.address.0));
        let header = header
            .and_then(|at| EhFrameHdr::new(at.bytes, LittleEndian).parse(&bases, abi.word).ok());
        let offset = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                let pointer = table.lookup(address, &bases).ok()?.direct().ok()?;
                pointer.checked_sub(bytes.address.0)? as usize
            }
            None => search(&self.eh_frame, &section, &bases, address)?,
        };
        let entry = entry_at(&section, &bases, offset, address)?;
        Some(Found::Eh(section, bases, entry))
    }
}

fn in_debug_frame<'a>(
    image: &'a Image,
    index: &Index,
    abi: &Abi,
    address: u64,
) -> Option<Found<'a>> {
    let mut section = DebugFrame::new(image.section(".debug_frame")?.bytes, LittleEndian);
    section.set_address_size(abi.word);
    section.set_vendor(vendor(abi));
    let bases = BaseAddresses::default();
    let offset = search(index, &section, &bases, address)?;
    Some(Found::Debug(section, entry_at(&section, &bases, offset, address)?))
}

fn vendor(abi: &Abi) -> gimli::Vendor {
    if abi.has_link_register() { gimli::Vendor::AArch64 } else { gimli::Vendor::Default }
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

fn read<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry: &Entry<'a>,
    abi: &Abi,
    address: LinkAddress,
    context: &mut UnwindContext<usize>,
) -> Option<Rule> {
    let row = entry.unwind_info_for_address(section, bases, context, address.0).ok()?;
    let code = |at: &UnwindExpression<usize>| Some(at.get(section).ok()?.0.slice().into());
    let recover = |rule: &RegisterRule<usize>| {
        Some(match rule {
            RegisterRule::Offset(offset) => Recover::AtCfaPlus((*offset).try_into().ok()?),
            RegisterRule::ValOffset(offset) => Recover::CfaPlus((*offset).try_into().ok()?),
            RegisterRule::Register(other) => Recover::Register(other.0.try_into().ok()?),
            RegisterRule::Expression(at) => Recover::AtExpression(code(at)?),
            RegisterRule::ValExpression(at) => Recover::Expression(code(at)?),
            _ => Recover::Lost,
        })
    };
    let column = entry.cie().return_address_register();
    let return_address = match row.register(column) {
        Some(RegisterRule::Undefined) => return Some(Rule::Root),
        None | Some(RegisterRule::SameValue) if abi.has_link_register() => {
            Recover::Register(column.0.try_into().ok()?)
        }
        rule => recover(&rule?)?,
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Cfa::RegisterPlus(register.0.try_into().ok()?, (*offset).try_into().ok()?)
        }
        CfaRule::Expression(at) => Cfa::Expression(code(at)?),
    };
    let saved = row
        .registers()
        .filter(|(register, _)| usize::from(register.0) < REGISTERS && *register != column)
        .filter(|(_, rule)| *rule != RegisterRule::SameValue)
        .map(|(register, rule)| Some((register.0 as u8, recover(rule)?)));
    let table = Table::new(abi, cfa, return_address, saved.collect::<Option<_>>()?);
    Some(Rule::Table(Table { interrupts: entry.is_signal_trampoline(), ..table }))
}
