//! The relocations that the dynamic loader applies.

use object::elf;
use perfpipe_formats::Arch;

use super::image::{Image, word};
use crate::LinkAddress;

#[derive(Clone, Copy)]
pub(super) struct Relocation {
    /// The address of the pointer that the loader fills in.
    pub(super) slot: u64,
    /// An index into `.dynsym`; 0 for none.
    pub(super) symbol: usize,
    kind: elf::RelocationType,
    /// 32-bit x86 keeps it in the slot.
    addend: Option<u64>,
}

/// The relocations of the PLT, in the order by which its stubs number them.
pub(super) fn of_plt(image: &Image) -> impl DoubleEndedIterator<Item = Relocation> {
    in_sections(image, &[".rela.plt", ".rel.plt", ".rela.iplt", ".rel.iplt"])
}

/// All the others. Those without a symbol, which are most, come first.
pub(super) fn of_data(image: &Image) -> impl DoubleEndedIterator<Item = Relocation> {
    in_sections(image, &[".rela.dyn", ".rel.dyn", ".rela", ".rel"])
}

fn in_sections(image: &Image, names: &[&str]) -> impl DoubleEndedIterator<Item = Relocation> {
    let is_64_bit = image.is_64_bit();
    let (size, kind_bits) = if is_64_bit { (8, 32) } else { (4, 8) };
    names.iter().flat_map(move |name| {
        let words = if name.starts_with(".rela") { 3 } else { 2 };
        image.contents(name).chunks_exact(words * size).filter_map(move |bytes| {
            let field = |index| word(bytes, index * size, is_64_bit);
            let info = field(1)?;
            Some(Relocation {
                slot: field(0)?,
                symbol: (info >> kind_bits) as usize,
                kind: elf::RelocationType((info & ((1 << kind_bits) - 1)) as u32),
                addend: field(2),
            })
        })
    })
}

impl Relocation {
    /// The address within the file that the slot is computed from.
    pub(super) fn addend(&self, image: &Image) -> Option<u64> {
        self.addend.or_else(|| word(image.bytes_at(LinkAddress(self.slot)), 0, image.is_64_bit()))
    }

    /// Whether the slot gets what the IFUNC resolver at the addend returns.
    pub(super) fn is_indirect(&self, arch: Arch) -> bool {
        matches!(
            (arch, self.kind),
            (Arch::X86_64, elf::R_X86_64_IRELATIVE)
                | (Arch::X86, elf::R_386_IRELATIVE)
                | (Arch::Aarch64, elf::R_AARCH64_IRELATIVE)
        )
    }
}
