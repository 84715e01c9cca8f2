//! The instructions of a recipe. `collector/bpf/recipe.h` has the same numbers.

/// The most steps in a recipe.
pub(crate) const RECIPE_STEPS: usize = 512;
pub(super) const REGISTERS: usize = 32;

/// A register of the machine. Only the six named ones have a known value at the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Register(pub(super) u8);

impl Register {
    /// Always 0.
    pub(crate) const ZERO: Self = Self(0);
    /// A run-time address in the runtime's file less its link-time address.
    pub(crate) const BIAS: Self = Self(1);
    /// The thread pointer, or another address less than a page above `pthread_self()`.
    pub(crate) const THREAD_POINTER: Self = Self(2);
    /// A number that no other sample has.
    pub(crate) const SAMPLE: Self = Self(3);
    /// The thread's r15 or x28, in which an interpreter may keep its instruction pointer.
    pub(crate) const INSTRUCTION: Self = Self(4);
    /// The address of the thread's next machine instruction, if it has stopped in user mode.
    pub(crate) const PROGRAM_COUNTER: Self = Self(5);
}

/// What a step does. `sum` is its register `b` plus its `value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Operation {
    /// Ends the run, with `value` as its `ScriptEnd`.
    Stop,
    /// `a = sum + c`.
    Add,
    /// `a = sum - c`.
    Subtract,
    /// `a = sum * c`.
    Multiply,
    /// `a = b & value`.
    And,
    /// `a = b >> value`.
    ShiftRight,
    /// Sets `a` to the `bytes` at `sum`, or jumps if they cannot be read.
    Load,
    /// These four jump if `a` is equal to `sum`, is not, is below it, or has all its bits.
    IfEqual,
    IfUnequal,
    IfBelow,
    IfBits,
    /// Adds `a` and `sum` to the sample's script frames. With an unreadable function, `sum` is 0 or
    /// the address that could not be read, which the collector then brings into memory.
    Emit,
    /// Sets `a` to what was remembered for the key `b` in the scope `c`, and jumps unless that is 0.
    /// Anything may have been forgotten.
    Recall,
    Remember,
    /// Starts to describe an object, which is up to eight pieces of memory and a number.
    Begin,
    /// Adds the `a` bytes at `sum`, but at most `bytes`, or jumps if they cannot be read.
    Text,
    /// The same for a long piece, of which only the length and the start go into the object's id.
    Table,
    /// Ends the object with the number `sum`. Sets `a` to its id, which is a hash of its contents,
    /// and copies it if that id is new.
    Finish,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub(super) operation: Operation,
    pub(super) a: Register,
    pub(super) b: Register,
    pub(super) c: Register,
    /// The index of the step to jump to.
    pub(super) target: u16,
    pub(super) bytes: u16,
    pub(super) value: i64,
}

/// A program that reads the frames of one build of an interpreter.
#[derive(Debug)]
pub(crate) struct Recipe(pub(super) Vec<Step>);

impl Recipe {
    /// As BPF's `struct recipe`.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut all = Vec::new();
        for Step { operation, a, b, c, target, bytes, value } in &self.0 {
            all.extend([*operation as u8, a.0, b.0, c.0]);
            all.extend([target, bytes].map(|it| it.to_ne_bytes()).as_flattened());
            all.extend(value.to_ne_bytes());
        }
        all.resize(16 * RECIPE_STEPS, 0);
        all
    }
}
