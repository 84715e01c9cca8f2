//! Decodes 64-bit Arm.

use perfpipe_formats::named::Access;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{
    InstDecoder, Instruction, Opcode, Operand as Argument, SIMDSizeCode, ShiftStyle, SizeCode,
};

use super::access::{Operand, Term, Width};
use super::{Decoded, Flow};
use crate::address::adrp_page;

/// As a base this number means the stack pointer, and elsewhere zero.
const ZERO_OR_SP: u16 = 31;

pub(super) fn decode(bytes: &[u8], start: u64, with_text: bool) -> Vec<Decoded> {
    let decoder = InstDecoder::default();
    let decoded = |(index, word): (usize, &[u8; 4])| {
        let address = start.wrapping_add(4 * index as u64);
        let mut decoded = Decoded {
            address,
            length: 4,
            text: String::new(),
            flow: Flow::Next,
            target: None,
            reference: None,
            operand: None,
        };
        match decoder.decode(&mut U8Reader::new(word)) {
            Ok(instruction) => describe(&instruction, &mut decoded, with_text),
            // The decoder lacks some extensions, so the word may well be an instruction.
            Err(_) => decoded.text = format!(".inst {:#010x}", u32::from_le_bytes(*word)),
        }
        decoded
    };
    bytes.as_chunks().0.iter().enumerate().map(decoded).collect()
}

/// The addresses that `adrp` makes together with a later addition or load. No jump is followed.
pub(super) fn references(bytes: &[u8], start: u64) -> Vec<u64> {
    let (mut values, mut references) = ([None::<u64>; 32], Vec::new());
    for (index, &word) in bytes.as_chunks().0.iter().enumerate() {
        let word = u32::from_le_bytes(word);
        let (base, offset) = (values[word as usize >> 5 & 31], u64::from(word >> 10 & 0xfff));
        // Most instructions have their result there.
        values[word as usize & 31] = match word >> 22 {
            adrp if adrp & 0x27c == 0x240 => {
                Some(adrp_page(start.wrapping_add(4 * index as u64), word))
            }
            // `add` of 64 bits.
            0x244 => base.map(|it| it.wrapping_add(offset)).inspect(|&it| references.push(it)),
            // `ldr` of 32 and of 64 bits.
            0x2e5 | 0x3e5 => {
                references.extend(base.map(|it| it.wrapping_add(offset << (word >> 30))));
                None
            }
            _ => None,
        };
    }
    references
}

fn describe(instruction: &Instruction, decoded: &mut Decoded, with_text: bool) {
    let relative = instruction.operands.iter().find_map(|argument| match argument {
        Argument::PCOffset(offset) => Some((argument, *offset)),
        _ => None,
    });
    let is_page = instruction.opcode == Opcode::ADRP;
    let origin = if is_page { decoded.address & !0xfff } else { decoded.address };
    let absolute = relative.map(|(_, offset)| origin.wrapping_add_signed(offset));
    decoded.flow = Flow::of_aarch64(instruction.opcode);
    match decoded.flow {
        Flow::Next => decoded.reference = absolute.filter(|_| !is_page),
        _ => decoded.target = absolute,
    }
    decoded.operand = operand(instruction);
    if with_text {
        decoded.text = instruction.to_string();
        if let Some(((argument, _), absolute)) = relative.zip(absolute) {
            decoded.text = decoded.text.replace(&argument.to_string(), &format!("{absolute:#x}"));
        }
    }
}

impl Flow {
    /// Where an aarch64 instruction goes next.
    pub fn of_aarch64(opcode: Opcode) -> Self {
        use Opcode::*;
        match opcode {
            Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => Self::Branch,
            B | BR | BRAA | BRAAZ | BRAB | BRABZ => Self::Jump,
            BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Self::Call,
            RET | RETAA | RETAB => Self::Return,
            _ => Self::Next,
        }
    }
}

fn operand(instruction: &Instruction) -> Option<Operand> {
    let mut arguments = instruction.operands.iter().enumerate();
    let (position, (terms, offset)) = arguments.find_map(|(at, it)| Some((at, address(it)?)))?;
    let data = &instruction.operands[..position];
    let mnemonic = instruction.opcode.to_string();
    let access = access(&mnemonic)?;
    let is_overwritten = |term: &Term| {
        data.iter().any(|argument| match *argument {
            Argument::Register(_, number) => number != ZERO_OR_SP && term.register == number.into(),
            Argument::RegisterPair(_, first) => term.register & !1 == first.into(),
            _ => false,
        })
    };
    if access != Access::Write && terms.iter().flatten().any(is_overwritten) {
        return None;
    }
    let size = size(&mnemonic, data.last()?)?;
    let offset = offset.cast_unsigned();
    Some(Operand { terms, offset, moves_with_code: false, is_32_bit: false, size, access })
}

/// The address that `argument` stands for, once any update of its base is done.
fn address(argument: &Argument) -> Option<([Option<Term>; 2], i64)> {
    let whole = |number: u16| Some(Term { register: number.into(), width: Width::Whole, scale: 1 });
    match *argument {
        Argument::RegPreIndex(base, _, true) => Some(([whole(base), None], 0)),
        Argument::RegPreIndex(base, offset, false) => Some(([whole(base), None], offset.into())),
        Argument::RegPostIndex(base, step) => Some(([whole(base), None], -i64::from(step))),
        Argument::RegRegOffset(base, index, _, style, shift) => {
            let width = match style {
                ShiftStyle::UXTW => Width::LowUnsigned,
                ShiftStyle::SXTW => Width::LowSigned,
                _ => Width::Whole,
            };
            let term = Term { register: index.into(), width, scale: 1 << (shift & 7) };
            Some(([whole(base), (index != ZERO_OR_SP).then_some(term)], 0))
        }
        _ => None,
    }
}

fn access(mnemonic: &str) -> Option<Access> {
    const ATOMIC: [&str; 10] =
        ["cas", "swp", "ldadd", "ldclr", "ldeor", "ldset", "ldsmax", "ldsmin", "ldumax", "ldumin"];
    match mnemonic.get(..2)? {
        _ if ATOMIC.iter().any(|prefix| mnemonic.starts_with(prefix)) => Some(Access::ReadWrite),
        "ld" => Some(Access::Read),
        "st" => Some(Access::Write),
        _ => None,
    }
}

fn size(mnemonic: &str, data: &Argument) -> Option<u32> {
    let one = match data {
        _ if mnemonic.ends_with('b') && mnemonic != "ldrab" => 1,
        _ if mnemonic.ends_with('h') => 2,
        _ if mnemonic.ends_with("sw") => 4,
        Argument::Register(SizeCode::W, _) => 4,
        Argument::Register(SizeCode::X, _) | Argument::RegisterPair(SizeCode::W, _) => 8,
        Argument::RegisterPair(SizeCode::X, _) => 16,
        Argument::SIMDRegister(size, _) => match size {
            SIMDSizeCode::B => 1,
            SIMDSizeCode::H => 2,
            SIMDSizeCode::S => 4,
            SIMDSizeCode::D => 8,
            SIMDSizeCode::Q => 16,
        },
        _ => return None,
    };
    let is_pair = matches!(
        mnemonic,
        "ldp" | "ldpsw" | "ldnp" | "ldxp" | "ldaxp" | "stp" | "stnp" | "stxp" | "stlxp"
    );
    Some(if is_pair { 2 * one } else { one })
}
