//! Names the linker's stubs for calls into libraries, as `name@plt`.
//!
//! Linkers lay stubs out in many ways, so each is decoded: the pointer that it jumps through has
//! a relocation, and that has the name.

use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, Register};
use perfpipe_formats::Arch;

use super::{Symbols, Table, TableKind};
use crate::address::adrp_page;
use crate::demangle::demangle;
use crate::image::{Image, Section};
use crate::relocations::{self, Relocation};
use crate::{LinkAddress, Symbol};

const SECTIONS: [&str; 5] = [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"];

/// How a stub says which function it calls.
enum Target {
    /// It jumps through the pointer at this address.
    Slot(u64),
    /// It asks the loader to apply the relocation with this number.
    Number(usize),
}

impl Symbols {
    /// The stub that holds `address`.
    pub(super) fn stub(&self, address: u64) -> Option<Symbol> {
        let (image, arch) = (&*self.image, self.image.arch()?);
        let (section, offset) = SECTIONS.iter().find_map(|name| {
            let section = image.section(name)?;
            let offset = usize::try_from(address.checked_sub(section.address.0)?).ok()?;
            (offset < section.bytes.len()).then_some((section, offset))
        })?;
        let (range, target) = match arch {
            Arch::Aarch64 => aarch64_stub(section, offset),
            _ => x86_stub(image, section, offset),
        }?;
        let mut listed = relocations::of_plt(image);
        let relocation = match target {
            Target::Number(number) => listed.nth(number),
            Target::Slot(slot) => {
                listed.chain(relocations::of_data(image).rev()).find(|it| it.slot == slot)
            }
        }?;
        let start = LinkAddress(section.address.0 + range.start as u64);
        let name = self.relocated_name(relocation, arch)? + "@plt";
        Some(Symbol { start, size: range.len() as u64, name })
    }

    /// The function that the loader puts into the pointer at `slot`.
    pub(crate) fn imported(&self, slot: u64) -> Option<String> {
        let image = &*self.image;
        let mut all = relocations::of_plt(image).chain(relocations::of_data(image).rev());
        self.relocated_name(all.find(|it| it.slot == slot)?, image.arch()?)
    }

    fn relocated_name(&self, relocation: Relocation, arch: Arch) -> Option<String> {
        if relocation.symbol == 0 || relocation.is_indirect(arch) {
            let address = relocation.addend(&self.image)?;
            return self.sized(address).filter(|it| it.start.0 == address).map(|it| it.name);
        }
        let table = Table::new(&self.image, TableKind::Dynamic);
        Some(demangle(table.name(&table.get(relocation.symbol)?))).filter(|it| !it.is_empty())
    }
}

fn x86_stub(image: &Image, section: Section<'_>, offset: usize) -> Option<(Range<usize>, Target)> {
    // A stub that is only a jump and its padding takes 8 bytes; every other kind takes 16.
    let size = match section.bytes {
        [0xff, _, _, _, _, _, 0x66, 0x90, ..] | [0xf2, 0xff, _, _, _, _, _, 0x90, ..] => 8,
        _ => 16,
    };
    let start = offset - offset % size;
    let bytes = section.bytes.get(start..start + size)?;
    let bits = if image.arch() == Some(Arch::X86) { 32 } else { 64 };
    let address = section.address.0 + start as u64;
    let mut decoder = Decoder::with_ip(bits, bytes, address, DecoderOptions::NONE);
    let target = decoder.iter().find_map(|instruction| match instruction.code() {
        // Position-independent 32-bit code keeps the address of the table in ebx.
        Code::Jmp_rm32 if instruction.memory_base() == Register::EBX => {
            let table = image.section(".got.plt").or_else(|| image.section(".got"))?.address.0;
            let slot = (table as u32).wrapping_add(instruction.memory_displacement32());
            Some(Target::Slot(slot.into()))
        }
        Code::Jmp_rm32 | Code::Jmp_rm64 => Some(Target::Slot(instruction.memory_displacement64())),
        Code::Pushq_imm32 => Some(Target::Number(instruction.immediate32() as usize)),
        // Here the number is an offset into relocations of 8 bytes each.
        Code::Pushd_imm32 => Some(Target::Number(instruction.immediate32() as usize / 8)),
        _ => None,
    })?;
    Some((start..start + size, target))
}

/// A stub is `[bti c] adrp x16; ldr x17, [x16, #offset]; add; [autia1716] br x17; [nop]`.
fn aarch64_stub(section: Section<'_>, offset: usize) -> Option<(Range<usize>, Target)> {
    const BTI_C: u32 = 0xd503_245f;
    const LONGEST: usize = 6;
    let words = section.bytes.as_chunks().0;
    let word = |index: usize| words.get(index).map(|bytes| u32::from_le_bytes(*bytes));
    let is_adrp = |index| word(index).is_some_and(|word| word & 0x9f00_001f == 0x9000_0010);
    let start_of = |adrp: usize| adrp - usize::from(adrp > 0 && word(adrp - 1) == Some(BTI_C));

    let here = offset / 4;
    let mut near = (here.saturating_sub(LONGEST - 1)..=here + 1).rev();
    let adrp = near.find(|&index| is_adrp(index) && start_of(index) <= here)?;
    let next = (adrp + 1..=adrp + LONGEST).find(|&index| is_adrp(index));
    let end = next.map_or(words.len().min(start_of(adrp) + LONGEST), start_of);

    let (page, load) = (word(adrp)?, word(adrp + 1).filter(|it| it & 0xffc0_03ff == 0xf940_0211)?);
    let slot = adrp_page(section.address.0.wrapping_add(4 * adrp as u64), page)
        .wrapping_add(u64::from(load >> 10 & 0xfff) * 8);
    (here < end).then_some((4 * start_of(adrp)..4 * end, Target::Slot(slot)))
}
