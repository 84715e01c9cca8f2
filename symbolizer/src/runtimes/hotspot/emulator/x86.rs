//! What x86-64's instructions do to an emulated thread.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::state::{Flow, State};

const FP: u8 = 6;
const SP: u8 = 7;

/// Runs the instruction that `bytes` start with, and gives its length.
pub(super) fn step(bytes: &[u8], pc: u64, state: &mut State<'_>) -> (Flow, u64) {
    let it = Decoder::with_ip(64, bytes, pc, DecoderOptions::NONE).decode();
    let flow = match it.flow_control() {
        FlowControl::Next if it.mnemonic() == Mnemonic::Hlt => Flow::Trap,
        FlowControl::Next => compute(&it, state),
        // Code learns its own address by calling the next instruction.
        FlowControl::Call if it.near_branch_target() == it.next_ip() => {
            push(state, Some(it.next_ip()))
        }
        FlowControl::Call | FlowControl::IndirectCall => state.call(),
        FlowControl::UnconditionalBranch => Flow::Jump(it.near_branch_target()),
        FlowControl::ConditionalBranch => Flow::Branch(it.near_branch_target()),
        FlowControl::IndirectBranch => Flow::Indirect(operand(&it, 0, state), whole(&it, 0)),
        FlowControl::Return => {
            let top = pop(state);
            Flow::Return(top.and_then(|top| state.load(top)))
        }
        FlowControl::XbeginXabortXend => Flow::Next,
        FlowControl::Interrupt | FlowControl::Exception => Flow::Trap,
    };
    (flow, it.len() as u64)
}

fn compute(it: &Instruction, state: &mut State<'_>) -> Flow {
    let both = |state: &State<'_>| operand(it, 0, state).zip(operand(it, 1, state));
    let value = match it.mnemonic() {
        Mnemonic::Push => return push(state, operand(it, 0, state)),
        Mnemonic::Pushfq => return push(state, None),
        Mnemonic::Pop | Mnemonic::Popfq => {
            let top = pop(state);
            if let Some(register) = whole(it, 0) {
                return state.restore(register, top);
            }
            top.and_then(|top| state.load(top))
        }
        Mnemonic::Leave => {
            state.set(SP, state.get(FP));
            let top = pop(state);
            return state.restore(FP, top);
        }
        Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop => return Flow::Next,
        Mnemonic::Mov => operand(it, 1, state),
        Mnemonic::Lea => address(it, state),
        Mnemonic::Add => both(state).map(|(a, b)| a.wrapping_add(b)),
        Mnemonic::Sub => both(state).map(|(a, b)| a.wrapping_sub(b)),
        Mnemonic::And => both(state).map(|(a, b)| a & b),
        _ => None,
    };
    if let Some(register) = number(it.op0_register()) {
        state.set(register, value.filter(|_| it.op0_register().is_gpr64()));
    } else if is_stack_word(it, 0) {
        state.store(address(it, state), value);
    }
    Flow::Next
}

fn push(state: &mut State<'_>, value: Option<u64>) -> Flow {
    state.set(SP, state.plus(SP, -8));
    state.store(state.get(SP), value);
    Flow::Next
}

/// Gives the address of the word that is popped.
fn pop(state: &mut State<'_>) -> Option<u64> {
    let top = state.get(SP);
    state.set(SP, state.plus(SP, 8));
    top
}

fn operand(it: &Instruction, index: u32, state: &State<'_>) -> Option<u64> {
    match whole(it, index) {
        Some(register) => state.get(register),
        None if is_stack_word(it, index) => state.load(address(it, state)?),
        None => it.try_immediate(index).ok(),
    }
}

fn is_stack_word(it: &Instruction, index: u32) -> bool {
    it.op_kind(index) == OpKind::Memory
        && matches!(it.memory_base(), Register::RSP | Register::RBP)
        && it.memory_size().size() == 8
}

fn address(it: &Instruction, state: &State<'_>) -> Option<u64> {
    let base = number(it.memory_base()).filter(|_| it.memory_index() == Register::None)?;
    state.plus(base, it.memory_displacement64() as i64)
}

fn whole(it: &Instruction, index: u32) -> Option<u8> {
    let register = it.op_register(index);
    number(register).filter(|_| it.op_kind(index) == OpKind::Register && register.is_gpr64())
}

/// The DWARF number of the general register that `register` is part of.
fn number(register: Register) -> Option<u8> {
    let encoding = register.is_gpr().then(|| register.full_register().number())?;
    Some([0, 2, 1, 3, 7, 6, 4, 5].get(encoding).copied().unwrap_or(encoding as u8))
}
