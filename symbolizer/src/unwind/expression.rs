//! Evaluates the DWARF expressions of unwind tables, in a bounded number of steps.

use gimli::{EndianSlice, Evaluation, EvaluationResult, LittleEndian, Location, Piece, Value};
use perfpipe_formats::named::StackEnd;

use super::memory::Memory;
use super::rules::{Abi, Registers};

/// Real tables take about ten.
const MAX_STEPS: u32 = 256;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Keeps the evaluator off the heap.
struct OnStack;

impl<'a> gimli::EvaluationStorage<Bytes<'a>> for OnStack {
    type Stack = [Value; 32];
    type ExpressionStack = [(Bytes<'a>, Bytes<'a>); 1];
    type Result = [Piece<Bytes<'a>>; 1];
}

/// The value of `expression`. A register's expression starts with the CFA on its stack.
pub(super) fn evaluate(
    expression: &[u8],
    cfa: Option<u64>,
    abi: &Abi,
    registers: &Registers,
    memory: &mut Memory<'_>,
) -> Result<u64, StackEnd> {
    const BAD: StackEnd = StackEnd::BadUnwindInfo;
    let encoding =
        gimli::Encoding { address_size: abi.word, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation =
        Evaluation::<_, OnStack>::new_in(EndianSlice::new(expression, LittleEndian), encoding);
    evaluation.set_max_iterations(MAX_STEPS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| BAD)? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, size, .. } => {
                evaluation.resume_with_memory(Value::Generic(memory.read(address, size)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = u8::try_from(register.0).ok().and_then(|number| registers.get(number));
                evaluation.resume_with_register(Value::Generic(value.ok_or(BAD)?))
            }
            _ => return Err(BAD),
        };
    }
    match evaluation.as_result() {
        [Piece { location: Location::Address { address }, .. }] => Ok(abi.wrap(*address)),
        _ => Err(BAD),
    }
}
