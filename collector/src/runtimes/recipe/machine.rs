//! Follows a recipe, for a thread that stands still. `collector/bpf/recipe.h` does the same in the
//! kernel, within the same limits.

use std::hash::{BuildHasher, DefaultHasher, Hasher, RandomState};

use perfpipe_formats::raw::ScriptEnd;

use super::object::{Object, PARTS};
use super::step::{Operation, REGISTERS, Recipe, Register, Step};

const STEP_BUDGET: usize = 100_000;
const SCRIPT_WORDS: usize = 7680;
const MEMO_SLOTS: usize = 256;
const SENT_SLOTS: usize = 4096;
const TABLE_HASHED_BYTES: usize = 64;

/// The memory of a process.
pub(crate) trait Memory {
    /// Fills `bytes` from `address` on, or gives `false`.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool;
}

/// What one run gives.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) script: Vec<u64>,
    pub(crate) end: ScriptEnd,
    /// The objects that this machine has not given before.
    pub(crate) objects: Vec<Object>,
}

pub(crate) struct Machine {
    registers: [u64; REGISTERS],
    /// Keys and scopes, with their values.
    memo: Vec<((u64, u64), u64)>,
    sent: Vec<u64>,
    seed: RandomState,
    hasher: DefaultHasher,
    parts: Vec<(u64, usize)>,
    buffer: Vec<u8>,
}

impl Machine {
    pub(crate) fn new() -> Self {
        let (registers, seed, hasher, parts, buffer) = Default::default();
        let (memo, sent) = (vec![((0, 0), 0); MEMO_SLOTS], vec![0; SENT_SLOTS]);
        Self { registers, memo, sent, seed, hasher, parts, buffer }
    }

    /// The ids of the objects that it has given and not replaced.
    pub(crate) fn sent(&self) -> impl Iterator<Item = u64> {
        self.sent.iter().copied().filter(|&id| id != 0)
    }

    pub(crate) fn run(
        &mut self,
        recipe: &Recipe,
        [bias, thread_pointer, instruction, program_counter]: [u64; 4],
        memory: &mut impl Memory,
    ) -> Outcome {
        *self.at(Register::BIAS) = bias;
        *self.at(Register::THREAD_POINTER) = thread_pointer;
        *self.at(Register::INSTRUCTION) = instruction;
        *self.at(Register::PROGRAM_COUNTER) = program_counter;
        *self.at(Register::SAMPLE) += 1;
        let mut outcome = Outcome { end: ScriptEnd::Limit, ..Outcome::default() };
        let mut next = 0;
        for _ in 0..STEP_BUDGET {
            let step = &recipe.0[next];
            match self.take(step, memory, &mut outcome) {
                Some(true) => next = step.target.into(),
                Some(false) => next += 1,
                None => break,
            }
        }
        outcome
    }

    fn at(&mut self, register: Register) -> &mut u64 {
        &mut self.registers[usize::from(register.0)]
    }

    /// Whether the step jumps; `None` ends the run.
    fn take(&mut self, step: &Step, memory: &mut impl Memory, out: &mut Outcome) -> Option<bool> {
        let [a, b, c] = [step.a, step.b, step.c].map(|register| *self.at(register));
        let (sum, bytes) = (b.wrapping_add_signed(step.value), usize::from(step.bytes));
        let slot = (b.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize;
        let mut jumps = false;
        match step.operation {
            Operation::Stop => {
                out.end = ScriptEnd::try_from(step.value as i32).unwrap_or(ScriptEnd::Broken);
                return None;
            }
            Operation::Add => *self.at(step.a) = sum.wrapping_add(c),
            Operation::Subtract => *self.at(step.a) = sum.wrapping_sub(c),
            Operation::Multiply => *self.at(step.a) = sum.wrapping_mul(c),
            Operation::And => *self.at(step.a) = b & step.value as u64,
            Operation::ShiftRight => *self.at(step.a) = b.wrapping_shr(step.value as u32),
            Operation::Load => {
                let mut word = [0; 8];
                jumps = !memory.read(sum, &mut word[..bytes]);
                *self.at(step.a) = if jumps { a } else { u64::from_le_bytes(word) };
            }
            Operation::IfEqual => jumps = a == sum,
            Operation::IfUnequal => jumps = a != sum,
            Operation::IfBelow => jumps = a < sum,
            Operation::IfBits => jumps = a & sum == sum,
            Operation::Emit if out.script.len() == SCRIPT_WORDS => return None,
            Operation::Emit => out.script.extend([a, sum]),
            Operation::Recall => {
                let (key, value) = self.memo[slot];
                jumps = key == (b, c) && value != 0;
                *self.at(step.a) = if jumps { value } else { 0 };
            }
            Operation::Remember => self.memo[slot] = ((b, c), a),
            Operation::Begin => {
                self.hasher = self.seed.build_hasher();
                self.parts.clear();
            }
            Operation::Text => jumps = !self.add_part(sum, (a as usize).min(bytes), bytes, memory),
            Operation::Table => {
                jumps = !self.add_part(sum, (a as usize).min(bytes), TABLE_HASHED_BYTES, memory);
            }
            Operation::Finish => *self.at(step.a) = self.finish(sum, memory, &mut out.objects),
        }
        Some(jumps)
    }

    fn add_part(
        &mut self,
        at: u64,
        length: usize,
        hashed: usize,
        memory: &mut impl Memory,
    ) -> bool {
        self.buffer.resize(length.min(hashed), 0);
        let is_read = memory.read(at, &mut self.buffer);
        if is_read {
            self.hasher.write_usize(length);
            self.hasher.write(&self.buffer);
            self.parts.push((at, length));
        }
        is_read
    }

    fn finish(&mut self, number: u64, memory: &mut impl Memory, objects: &mut Vec<Object>) -> u64 {
        self.hasher.write_u64(number);
        let id = self.hasher.finish() | 1 << 63;
        let replaces = std::mem::replace(&mut self.sent[id as usize % SENT_SLOTS], id);
        if replaces != id {
            let mut bytes = vec![0; 2 * PARTS];
            for (index, &(address, length)) in self.parts.iter().enumerate().take(PARTS) {
                self.buffer.resize(length, 0);
                if memory.read(address, &mut self.buffer) {
                    bytes[2 * index..][..2].copy_from_slice(&(length as u16).to_le_bytes());
                    bytes.extend(&self.buffer);
                }
            }
            objects.push(Object { id, replaces, number, bytes });
        }
        id
    }
}
