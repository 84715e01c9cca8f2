//! Decodes a function's instructions, for annotation and for finding the data that they use.

mod aarch64;
mod access;
mod outline;
mod x86;

use std::ops::Range;

use perfpipe_formats::Arch;

use super::Binary;
use crate::{Image, LinkAddress};
pub use access::Accessed;
pub(super) use access::Accesses;
use access::Operand;
pub use outline::Outline;

/// Bytes of one function that are decoded.
const FUNCTION_BYTES: u64 = 4 << 20;

/// Where an instruction sends the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// On to the next instruction.
    Next,
    /// Elsewhere, on some condition.
    Branch,
    /// Elsewhere, always.
    Jump,
    /// Into a function, and then back.
    Call,
    /// Back to the caller.
    Return,
}

/// One machine instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Where it starts.
    pub address: LinkAddress,
    /// Its length in bytes.
    pub length: u32,
    /// Its assembly language, in AT&T syntax for x86.
    pub text: String,
    /// What kind of jump it is, if any.
    pub flow: Flow,
    /// Where it jumps or calls, if the instruction itself says so.
    pub target: Option<LinkAddress>,
    /// The other function that it calls or jumps to, or the variable that it uses.
    pub target_name: Option<String>,
}

/// An instruction that jumps or returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Jump {
    /// The address after it.
    pub end: u64,
    /// Where it leads, if that is fixed.
    pub target: Option<u64>,
    /// Whether it may also go on to the next instruction.
    pub is_conditional: bool,
}

/// The jumps among the instructions `bytes`, which lie at `start`.
pub fn jumps(arch: Arch, bytes: &[u8], start: u64) -> Vec<Jump> {
    let jump = |it: Decoded| {
        let end = it.address.wrapping_add(it.length.into());
        let jump = Jump { end, target: it.target, is_conditional: it.flow == Flow::Branch };
        matches!(it.flow, Flow::Branch | Flow::Jump | Flow::Return).then_some(jump)
    };
    decode_bytes(arch, bytes, start, false).into_iter().flatten().filter_map(jump).collect()
}

/// What a decoder makes of one instruction.
struct Decoded {
    address: u64,
    length: u32,
    /// Empty unless it was asked for.
    text: String,
    flow: Flow,
    target: Option<u64>,
    /// An address that it refers to, relative to its own.
    reference: Option<u64>,
    /// The memory that it uses, if the registers after it still tell.
    operand: Option<Operand>,
}

impl Binary {
    /// The instructions of the function that holds `address`. Without a symbol, the unwind table
    /// gives its bounds. `None` if neither does, or if the file has no code there.
    pub fn disassemble(&self, address: LinkAddress) -> Option<Vec<Instruction>> {
        let function = self.function_bounds(address)?;
        let instruction = |decoded: Decoded| Instruction {
            address: LinkAddress(decoded.address),
            length: decoded.length,
            flow: decoded.flow,
            target: decoded.target.map(LinkAddress),
            target_name: self.target_name(&decoded, &function),
            text: decoded.text,
        };
        let instructions =
            decode(&self.image, function.clone(), true)?.into_iter().map(instruction);
        Some(instructions.collect()).filter(|all: &Vec<_>| !all.is_empty())
    }

    fn function_bounds(&self, address: LinkAddress) -> Option<Range<u64>> {
        match self.symbol(address) {
            Some(symbol) => Some(symbol.start.0..symbol.start.0.checked_add(symbol.size)?),
            None => Some(self.frame_entry(address)?.function()),
        }
    }

    fn target_name(&self, decoded: &Decoded, function: &Range<u64>) -> Option<String> {
        let (address, symbol) = match (decoded.target, decoded.reference) {
            (Some(target), _) if function.contains(&target) && decoded.flow != Flow::Call => {
                return None;
            }
            (Some(target), _) => (target, self.symbol(LinkAddress(target))?),
            (None, Some(data)) => match self.variable(LinkAddress(data)) {
                Some(variable) => (data, variable),
                None if decoded.flow == Flow::Next => (data, self.symbol(LinkAddress(data))?),
                None => return self.symbols().imported(data),
            },
            (None, None) => return None,
        };
        Some(match address - symbol.start.0 {
            0 => symbol.name,
            offset => format!("{}+{offset:#x}", symbol.name),
        })
    }
}

fn code_at<'a>(image: &'a Image, function: &Range<u64>) -> &'a [u8] {
    let bytes = image.bytes_at(LinkAddress(function.start));
    let size = function.end.saturating_sub(function.start).min(FUNCTION_BYTES);
    &bytes[..bytes.len().min(size as usize)]
}

fn decode(image: &Image, function: Range<u64>, with_text: bool) -> Option<Vec<Decoded>> {
    decode_bytes(image.arch()?, code_at(image, &function), function.start, with_text)
}

fn decode_bytes(arch: Arch, bytes: &[u8], start: u64, with_text: bool) -> Option<Vec<Decoded>> {
    match arch {
        Arch::X86_64 => Some(x86::decode(64, bytes, start, with_text)),
        Arch::X86 => Some(x86::decode(32, bytes, start, with_text)),
        Arch::Aarch64 => Some(aarch64::decode(bytes, start, with_text)),
        _ => None,
    }
}
