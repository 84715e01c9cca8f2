//! What 64-bit Arm's instructions do to an emulated thread.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{
    InstDecoder, Instruction, Opcode, Operand, SIMDSizeCode, ShiftStyle, SizeCode,
};

use super::state::{Flow, State};
use crate::aarch64_operands::{ZERO_OR_SP, is_whole, number, target};

const LINK: u8 = 30;

/// Runs the instruction that `bytes` start with, and gives its length.
pub(super) fn step(bytes: &[u8], pc: u64, state: &mut State<'_>) -> (Flow, u64) {
    let flow = match bytes.first_chunk::<4>() {
        None | Some([_, _, 0, 0]) => Flow::Trap,
        // The decoder lacks some extensions, whose instructions leave addresses alone.
        Some(word) => (InstDecoder::default().decode(&mut U8Reader::new(word)))
            .map_or(Flow::Next, |it| run(&it, pc, state)),
    };
    (flow, 4)
}

fn run(it: &Instruction, pc: u64, state: &mut State<'_>) -> Flow {
    let [first, second, third, _] = &it.operands;
    let target = target(it, pc);
    let both = value(second, state).zip(value(third, state));
    let result = match (it.opcode, target) {
        (Opcode::B, Some(target)) => return Flow::Jump(target),
        (
            Opcode::Bcc(_) | Opcode::CBZ | Opcode::CBNZ | Opcode::TBZ | Opcode::TBNZ,
            Some(target),
        ) => {
            return Flow::Branch(target);
        }
        (Opcode::BL | Opcode::BLR, _) => return state.call(),
        (Opcode::BR, _) => return Flow::Indirect(value(first, state), number(first)),
        (Opcode::RET, _) => return Flow::Return(state.get(number(first).unwrap_or(LINK))),
        (Opcode::BRK | Opcode::HLT | Opcode::DCPS1, _) => return Flow::Trap,
        (Opcode::CCMP | Opcode::CCMN, _) => return Flow::Next,
        (Opcode::ADR, target) => target,
        (Opcode::ADRP, target) => target.map(|target| target & !0xfff),
        (Opcode::ADD, _) => both.map(|(a, b)| a.wrapping_add(b)),
        (Opcode::SUB, _) => both.map(|(a, b)| a.wrapping_sub(b)),
        (Opcode::AND, _) => both.map(|(a, b)| a & b),
        (Opcode::ORR, _) => both.map(|(a, b)| a | b),
        (Opcode::MOVZ, _) => value(second, state),
        (Opcode::MOVN, _) => value(second, state).map(|value| !value),
        _ => match it.operands.iter().find_map(|operand| access(operand, state)) {
            Some(address) => return transfer(it, address, state),
            None => None,
        },
    };
    if let Some(register) = number(first) {
        state.set(register, result.filter(|_| is_whole(first)));
    }
    Flow::Next
}

/// If `operand` is in memory, its address. The base register is moved as the operand says.
fn access(operand: &Operand, state: &mut State<'_>) -> Option<Option<u64>> {
    Some(match *operand {
        Operand::RegPreIndex(base, offset, writes_back) => {
            let address = state.plus(base as u8, offset.into());
            if writes_back {
                state.set(base as u8, address);
            }
            address
        }
        Operand::RegPostIndex(base, offset) => {
            let address = state.get(base as u8);
            state.set(base as u8, state.plus(base as u8, offset.into()));
            address
        }
        Operand::RegPostIndexReg(base, step) => {
            let address = state.get(base as u8);
            let moved = state.get(step as u8).and_then(|step| state.plus(base as u8, step as i64));
            state.set(base as u8, moved);
            address
        }
        Operand::RegRegOffset(..) => None,
        _ => return None,
    })
}

fn transfer(it: &Instruction, address: Option<u64>, state: &mut State<'_>) -> Flow {
    let mut flow = Flow::Next;
    let count = if matches!(it.opcode, Opcode::LDP | Opcode::STP) { 2 } else { 1 };
    for (index, operand) in it.operands[..count].iter().enumerate() {
        let is_word =
            is_whole(operand) || matches!(operand, Operand::SIMDRegister(SIMDSizeCode::D, _));
        let address = address.filter(|_| is_word).map(|it| it.wrapping_add(8 * index as u64));
        match (it.opcode, number(operand)) {
            (Opcode::STP | Opcode::STR | Opcode::STUR, _) => {
                state.store(address, value(operand, state));
            }
            (Opcode::STRB | Opcode::STRH | Opcode::STURB | Opcode::STURH | Opcode::STLR, _) => {}
            (Opcode::LDP | Opcode::LDR | Opcode::LDUR, Some(register)) => {
                if let left @ Flow::Leave(_) = state.restore(register, address) {
                    flow = left;
                }
            }
            (_, Some(register)) => state.set(register, None),
            (_, None) => {}
        }
    }
    flow
}

fn value(operand: &Operand, state: &State<'_>) -> Option<u64> {
    match *operand {
        Operand::Register(_, ZERO_OR_SP) => Some(0),
        Operand::Register(SizeCode::X, register) | Operand::RegisterOrSP(SizeCode::X, register) => {
            state.get(register as u8)
        }
        Operand::RegShift(ShiftStyle::LSL | ShiftStyle::UXTX, shift, SizeCode::X, register) => {
            value(&Operand::Register(SizeCode::X, register), state)?.checked_shl(shift.into())
        }
        Operand::Immediate(value) => Some(value.into()),
        Operand::Imm64(value) => Some(value),
        Operand::ImmShift(value, shift) => u64::from(value).checked_shl(shift.into()),
        _ => None,
    }
}
