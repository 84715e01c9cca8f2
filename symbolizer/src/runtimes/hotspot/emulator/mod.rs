//! Runs generated code forward from a sample, to a point where the shape of its frame is known.
//!
//! HotSpot describes a frame only at its calls. A sample may fall anywhere: in a prologue, in an
//! epilogue, or in a stub that has no description at all. The emulator starts from the sampled
//! registers and stack, and keeps track only of the instructions that move and save addresses. It
//! takes both ways out of a branch, since every path must keep the stack in order.

mod aarch64;
mod state;
mod x86;

use std::collections::BTreeSet;

use perfpipe_formats::Arch;

pub(super) use state::{Flow, ReadStack, State};

/// The longest stubs are unrolled hash functions of about half as many.
const MOST_INSTRUCTIONS: usize = 8192;

/// What to do about an instruction that does more than go on to the next.
pub(super) enum Verdict<T> {
    /// The run has its result.
    Done(T),
    /// Go on as the instruction says, if it says where.
    Continue,
    /// This path tells nothing.
    Abandon,
}

/// Runs `code`, which lies at `start`, from `pc` until `judge` has a result. `judge` sees the state
/// after each instruction of interest, and the address of the instruction that follows it.
pub(super) fn run<'a, T>(
    arch: Arch,
    (start, code): (u64, &[u8]),
    pc: u64,
    state: State<'a>,
    mut judge: impl FnMut(Flow, u64, &State<'a>) -> Verdict<T>,
) -> Option<T> {
    let step = if arch == Arch::Aarch64 { aarch64::step } else { x86::step };
    let (mut paths, mut targets) = (vec![(pc, state)], BTreeSet::new());
    let mut budget = MOST_INSTRUCTIONS;
    while let Some((mut pc, mut state)) = paths.pop() {
        while let Some(bytes) = code.get(pc.wrapping_sub(start) as usize..) {
            budget = budget.checked_sub(1)?;
            let (flow, length) = step(bytes, pc, &mut state);
            pc = pc.wrapping_add(length);
            if flow == Flow::Next {
                continue;
            }
            match (judge(flow, pc, &state), flow) {
                (Verdict::Done(result), _) => return Some(result),
                (Verdict::Abandon, _) | (_, Flow::Return(_) | Flow::Indirect(..) | Flow::Trap) => {
                    break;
                }
                (_, Flow::Next | Flow::Call | Flow::Leave(_)) => {}
                (_, Flow::Branch(target)) if targets.insert(target) => {
                    paths.push((target, state.clone()));
                }
                (_, Flow::Branch(_)) => {}
                (_, Flow::Jump(target)) if targets.insert(target) => pc = target,
                (_, Flow::Jump(_)) => break,
            }
        }
    }
    None
}
