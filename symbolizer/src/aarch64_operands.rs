//! What the operands of a decoded aarch64 instruction stand for.

use yaxpeax_arm::armv8::a64::{Instruction, Operand, SizeCode};

/// As a base this number means the stack pointer, and elsewhere zero.
pub(crate) const ZERO_OR_SP: u16 = 31;

/// The address that the instruction at `pc` branches or refers to.
pub(crate) fn target(instruction: &Instruction, pc: u64) -> Option<u64> {
    instruction.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(offset) => Some(pc.wrapping_add_signed(*offset)),
        _ => None,
    })
}

/// Whether `operand` is all 64 bits of a general register.
pub(crate) fn is_whole(operand: &Operand) -> bool {
    matches!(operand, Operand::Register(SizeCode::X, _) | Operand::RegisterOrSP(SizeCode::X, _))
}

/// The number of the general register, unless it is the one that reads as zero.
pub(crate) fn number(operand: &Operand) -> Option<u8> {
    match *operand {
        Operand::Register(_, ZERO_OR_SP) => None,
        Operand::Register(_, register) | Operand::RegisterOrSP(_, register) => Some(register as u8),
        _ => None,
    }
}
