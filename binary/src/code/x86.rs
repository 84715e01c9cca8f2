//! Decodes 32-bit and 64-bit x86.

use iced_x86::{
    CodeSize, Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, Instruction,
    InstructionInfo, InstructionInfoFactory, OpAccess, OpKind, Register,
};
use perfpipe_formats::named::Access;

use super::access::{Operand, Term, Width};
use super::{Decoded, Flow};

pub(super) fn decode(bits: u32, bytes: &[u8], start: u64, with_text: bool) -> Vec<Decoded> {
    let mut formatter = with_text.then(formatter);
    let mut analyser = InstructionInfoFactory::new();
    let decoded = |instruction: Instruction| {
        let mut text = String::new();
        if let Some(formatter) = &mut formatter {
            formatter.format(&instruction, &mut text);
        }
        let is_direct =
            matches!(instruction.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
        let is_relative = instruction.is_ip_rel_memory_operand();
        Decoded {
            address: instruction.ip(),
            length: instruction.len() as u32,
            text,
            flow: flow(&instruction),
            target: is_direct.then(|| instruction.near_branch_target()),
            reference: is_relative.then(|| instruction.ip_rel_memory_address()),
            operand: operand(&instruction, analyser.info(&instruction)),
        }
    };
    Decoder::with_ip(bits, bytes, start, DecoderOptions::NONE).into_iter().map(decoded).collect()
}

/// Spells instructions as objdump does.
fn formatter() -> GasFormatter {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_rip_relative_addresses(true);
    options.set_first_operand_char_index(7);
    formatter
}

fn flow(instruction: &Instruction) -> Flow {
    match instruction.flow_control() {
        FlowControl::ConditionalBranch => Flow::Branch,
        FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump,
        // `syscall` counts as a call too, but it has no operand.
        FlowControl::Call | FlowControl::IndirectCall if instruction.op_count() > 0 => Flow::Call,
        FlowControl::Return => Flow::Return,
        _ => Flow::Next,
    }
}

fn operand(instruction: &Instruction, info: &InstructionInfo) -> Option<Operand> {
    let [memory] = info.used_memory() else { return None };
    let access = match memory.access() {
        OpAccess::Read | OpAccess::CondRead => Access::Read,
        OpAccess::Write | OpAccess::CondWrite => Access::Write,
        OpAccess::ReadWrite | OpAccess::ReadCondWrite => Access::ReadWrite,
        _ => return None,
    };
    // Samples do not have the base of thread-local storage.
    if matches!(memory.segment(), Register::FS | Register::GS) {
        return None;
    }
    let is_written = |register: Register| {
        let mut same = info
            .used_registers()
            .iter()
            .filter(|used| used.register().full_register() == register.full_register());
        same.any(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead))
    };
    let term = |register: Register, scale: u32| match register {
        Register::None => Some(None),
        _ if is_written(register) => None,
        _ => Some(Some(Term {
            register: number(register)?,
            width: Width::Whole,
            scale: scale.into(),
        })),
    };
    Some(Operand {
        terms: [term(memory.base(), 1)?, term(memory.index(), memory.scale())?],
        offset: memory.displacement(),
        moves_with_code: instruction.is_ip_rel_memory_operand(),
        is_32_bit: memory.address_size() == CodeSize::Code32,
        size: memory.memory_size().size() as u32,
        access,
    })
}

/// The kernel's `PERF_REG_X86` number of a general register.
fn number(register: Register) -> Option<u32> {
    /// In the processor's order: ax, cx, dx, bx, sp, bp, si, di, r8 and so on.
    const NUMBERS: [u32; 16] = [0, 2, 3, 1, 7, 6, 4, 5, 16, 17, 18, 19, 20, 21, 22, 23];
    let is_general = register.is_gpr64() || register.is_gpr32();
    NUMBERS.get(register.number()).copied().filter(|_| is_general)
}
