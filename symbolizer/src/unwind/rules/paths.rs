//! Searches the paths through machine code, for any architecture.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::machine::Machine;

const MOST_INSTRUCTIONS: usize = 8192;

/// Where a path goes from one instruction.
pub(super) enum Step<T> {
    Found(T),
    To(u64),
    Branch {
        target: u64,
        next: u64,
    },
    /// Past a call, to the address that it returns to.
    Call(u64),
    End,
}

/// The first thing found on any path from `start`. `run` runs the instruction at an address.
pub(super) fn explore<T>(
    start: u64,
    machine: Machine,
    mut run: impl FnMut(u64, &mut Machine) -> Step<T>,
) -> Option<T> {
    let mut seen = FxHashSet::default();
    let mut paths = VecDeque::from([(start, machine)]);
    while let Some((mut address, mut machine)) = paths.pop_front() {
        loop {
            address = match run(address, &mut machine) {
                Step::Found(result) => return Some(result),
                _ if seen.len() > MOST_INSTRUCTIONS => return None,
                _ if !seen.insert(address) => break,
                Step::To(next) => next,
                Step::Branch { target, next } => {
                    paths.push_front((target, machine.clone()));
                    next
                }
                // What follows a call may be another function, if the call never returns. So paths
                // without calls are tried first.
                Step::Call(next) => {
                    paths.push_back((next, machine));
                    break;
                }
                Step::End => break,
            };
        }
    }
    None
}
