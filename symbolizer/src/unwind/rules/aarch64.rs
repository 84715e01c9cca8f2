//! Works out the frame of aarch64 code that has no table, such as the kernel's vDSO, by following
//! its instructions to a return.

use perfpipe_binary::Flow;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand, SizeCode};

use super::machine::{Machine, Value};
use super::paths::{self, Step};
use super::registers::Abi;
use super::rule::{Cfa, Recover, Table};
use crate::aarch64_operands::{ZERO_OR_SP, is_whole, number, target};
use crate::address::Arrival;

/// The frame at `pc`, as the nearest way out of its function takes it down.
pub(super) fn to_return(
    abi: &'static Abi,
    pc: u64,
    arrival: Arrival,
    fetch: impl Fn(u64) -> Option<[u8; 4]>,
) -> Option<Table> {
    let mut machine = Machine::new(abi);
    if arrival == Arrival::Returning {
        machine.call();
    }
    paths::explore(pc, machine, |address, machine| {
        decode(&fetch, address).map_or(Step::End, |it| step(&it, address, machine))
    })
}

/// The frame of a thread that has stopped at `pc`, if before any call it returns or makes an
/// indirect jump. That jump is taken for a tail call, so this is a last resort.
pub(super) fn to_edge(
    abi: &'static Abi,
    pc: u64,
    fetch: impl Fn(u64) -> Option<[u8; 4]>,
) -> Option<Table> {
    let (start, frameless) = (Machine::new(abi), Table::frameless(abi, 0));
    paths::explore(pc, start.clone(), |address, machine| {
        let Some(instruction) = decode(&fetch, address) else { return Step::End };
        match (Flow::of_aarch64(instruction.opcode), target(&instruction, address)) {
            (Flow::Call, _) => Step::End,
            (Flow::Jump | Flow::Return, None) => {
                // V8 adds and drops arguments without a frame. They count as the caller's.
                let is_kept = |number| machine.register(number) == start.register(number);
                let is_frameless = is_kept(abi.return_address) && is_kept(abi.fp);
                let table = machine.rewind(&frameless).filter(is_on_stack);
                table
                    .or_else(|| is_frameless.then(|| frameless.clone()))
                    .map_or(Step::End, Step::Found)
            }
            _ => step(&instruction, address, machine),
        }
    })
}

/// The decoder lacks some extensions, whose effect on the stack is then unknown.
fn decode(fetch: impl Fn(u64) -> Option<[u8; 4]>, address: u64) -> Option<Instruction> {
    InstDecoder::default().decode(&mut U8Reader::new(&fetch(address)?)).ok()
}

fn step(instruction: &Instruction, address: u64, machine: &mut Machine) -> Step<Table> {
    let next = address.wrapping_add(4);
    if matches!(instruction.opcode, Opcode::BRK | Opcode::HLT | Opcode::UDF) {
        return Step::End;
    }
    match (Flow::of_aarch64(instruction.opcode), target(instruction, address)) {
        (Flow::Next, _) => {
            run(instruction, machine);
            Step::To(next)
        }
        (Flow::Jump, Some(target)) => Step::To(target),
        (Flow::Branch, Some(target)) => Step::Branch { target, next },
        (Flow::Jump | Flow::Branch, None) => Step::End,
        (Flow::Call, _) => {
            machine.call();
            Step::Call(next)
        }
        (Flow::Return, _) => {
            let link = number(&instruction.operands[0]).unwrap_or(machine.abi.return_address);
            let frameless = Table::frameless(machine.abi, 0);
            let table =
                machine.rewind(&Table { return_address: Recover::Register(link), ..frameless });
            table.filter(is_on_stack).map_or(Step::End, Step::Found)
        }
    }
}

/// Whether the frame lies above its base register. A path that has strayed gives one that does not.
fn is_on_stack(table: &Table) -> bool {
    matches!(table.cfa, Cfa::RegisterPlus(_, 0..)) && table.is_above_stack_pointer()
}

/// Runs an instruction that does not branch.
fn run(instruction: &Instruction, machine: &mut Machine) {
    let [first, second, third, _] = &instruction.operands;
    if let Some(address) = instruction.operands.iter().find_map(|it| access(it, machine)) {
        return transfer(instruction, address, machine);
    }
    let amount = match *third {
        Operand::Immediate(amount) => Some(i64::from(amount)),
        Operand::ImmShift(amount, shift) => i64::from(amount).checked_shl(shift.into()),
        _ => None,
    };
    let result = match (instruction.opcode, amount) {
        (Opcode::CCMP | Opcode::CCMN, _) => return,
        (Opcode::ADD, Some(amount)) => value(second, machine).plus(amount),
        (Opcode::SUB, Some(amount)) => value(second, machine).plus(-amount),
        // MOV between registers.
        (Opcode::ORR, _) if *second == Operand::Register(SizeCode::X, ZERO_OR_SP) => {
            value(third, machine)
        }
        _ => Value::Unknown,
    };
    assign(first, result, machine);
}

/// The address of `operand`, if it is in memory. Its base register moves as it says.
fn access(operand: &Operand, machine: &mut Machine) -> Option<Value> {
    let (base, offset, movement) = match *operand {
        Operand::RegPreIndex(base, offset, moves) => {
            (base, offset, Some(if moves { offset } else { 0 }))
        }
        Operand::RegPostIndex(base, movement) => (base, 0, Some(movement)),
        Operand::RegPostIndexReg(base, _) => (base, 0, None),
        Operand::RegRegOffset(..) => return Some(Value::Unknown),
        _ => return None,
    };
    let before = machine.register(base as u8);
    if movement != Some(0) {
        machine.set(base as u8, movement.map_or(Value::Unknown, |it| before.plus(it.into())));
    }
    Some(before.plus(offset.into()))
}

fn transfer(instruction: &Instruction, address: Value, machine: &mut Machine) {
    for (operand, offset) in instruction.operands.iter().zip([0, 8]) {
        let slot = address.plus(offset);
        match instruction.opcode {
            Opcode::STP | Opcode::STR | Opcode::STUR if is_whole(operand) => {
                machine.store(slot, value(operand, machine));
            }
            Opcode::STP
            | Opcode::STR
            | Opcode::STUR
            | Opcode::STRB
            | Opcode::STRH
            | Opcode::STURB
            | Opcode::STURH
            | Opcode::STLR => {}
            Opcode::LDP | Opcode::LDR | Opcode::LDUR => {
                assign(operand, machine.load(slot), machine)
            }
            _ => assign(operand, Value::Unknown, machine),
        }
    }
}

fn assign(operand: &Operand, value: Value, machine: &mut Machine) {
    if let Some(register) = number(operand) {
        machine.set(register, if is_whole(operand) { value } else { Value::Unknown });
    }
}

fn value(operand: &Operand, machine: &Machine) -> Value {
    match *operand {
        Operand::RegShift(_, 0, size, register) => {
            value(&Operand::Register(size, register), machine)
        }
        _ => number(operand)
            .filter(|_| is_whole(operand))
            .map_or(Value::Unknown, |it| machine.register(it)),
    }
}

#[cfg(test)]
mod tests {
    use perfpipe_formats::Arch;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const RET: u32 = 0xd65f_03c0;

    fn frame(code: &[u32], index: u64, arrival: Arrival) -> Option<(Cfa, Recover)> {
        let fetch = |address: u64| Some(code.get(address as usize / 4)?.to_le_bytes());
        let table = to_return(Abi::of(Arch::Aarch64).unwrap(), 4 * index, arrival, fetch)?;
        Some((table.cfa, table.return_address))
    }

    #[test]
    fn the_frame_is_known_at_each_instruction_of_a_function() {
        // stp x29, x30, [sp, #-32]!; mov x29, sp; blr x2; ldp x29, x30, [sp], #32
        let code = [0xa9be_7bfd, 0x9100_03fd, 0xd63f_0040, 0xa8c2_7bfd, RET];
        let none = Some((Cfa::RegisterPlus(31, 0), Recover::Register(30)));
        let saved = Some((Cfa::RegisterPlus(31, 32), Recover::AtCfaPlus(-24)));
        let found: Vec<_> = (0..5).map(|index| frame(&code, index, Arrival::Stopped)).collect();
        assert_eq!(found, [none.clone(), saved.clone(), saved.clone(), saved, none]);
    }

    #[test]
    fn the_function_after_a_call_that_never_returns_says_nothing() {
        // blr x2
        let code = [0xd63f_0040, RET];
        assert_eq!(frame(&code, 0, Arrival::Stopped), None);
        assert_eq!(frame(&code, 1, Arrival::Returning), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 20_000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_code_gives_no_frame_or_one_above_its_base(code: [u32; 3]) {
            let found = frame(&[&code[..], &[RET]].concat(), 0, Arrival::Stopped);
            prop_assert!(matches!(found, None | Some((Cfa::RegisterPlus(_, 0..), _))));
        }
    }
}
