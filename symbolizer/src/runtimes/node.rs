//! Finds the frames of V8's interpreter among native ones.
//!
//! Every JavaScript frame keeps a frame pointer, so the unwinder needs no help with V8. The
//! interpreter is ordinary code in V8's file, and each of its frames holds the bytecodes that it runs.

use perfpipe_formats::Arch;
use perfpipe_formats::raw::{CodeKind, Sample};

use super::vm::{self, Vm};
use crate::address::{ModuleKey, UnwoundFrame};

/// How far below the caller's stack pointer these are.
const CONTEXT_SLOT: u64 = 24;
const FUNCTION_SLOT: u64 = 32;
const ARGUMENT_COUNT_SLOT: u64 = 40;
const BYTECODES_SLOT: u64 = 48;
const POSITION_SLOT: u64 = 56;
/// There is one for ordinary frames, and a few for those that have been deoptimised.
const MOST_RETURNS: usize = 16;
const MOST_ARGUMENTS: u64 = 1 << 20;

/// Puts each interpreted function just outside the frame that runs it. `serial` is V8's module.
pub(super) fn add_interpreted_frames(
    vm: &mut Vm,
    (sample, arch): (&Sample, Option<Arch>),
    serial: Option<u32>,
    frames: &mut Vec<UnwoundFrame>,
) {
    let Some(serial) = serial else { return };
    let native = std::mem::replace(frames, Vec::with_capacity(frames.len() * 2));
    for (index, &frame) in native.iter().enumerate() {
        // `--interpreted-frames-native-stack` gives each function a copy of the interpreter's entry.
        let is_copy = frame.is_generated()
            && vm.code(frame.address).is_none_or(|code| code.record.kind() != CodeKind::Compiled);
        let is_own = frame.instruction.module == ModuleKey::File(serial);
        let top = native.get(index + 1).map(|caller| caller.sp);
        let slots = top.filter(|_| is_own || is_copy).and_then(|top| slots(sample, frame.sp, top));
        let function = slots.and_then(|(bytecodes, saved)| {
            let bytecodes = vm.bytecodes(bytecodes)?;
            // A handler saves the position only before it calls something.
            let current = register(sample, arch).filter(|_| index <= 1);
            let offset = current.and_then(|it| bytecodes.offset(it));
            let offset = offset.or_else(|| bytecodes.offset(saved));
            Some(bytecodes.frame(offset, frame.address, frame.sp))
        });
        let is_known = index > 0 && vm.interpreter_returns.contains(&frame.address);
        if function.is_some()
            && is_own
            && index > 0
            && !is_known
            && vm.interpreter_returns.len() < MOST_RETURNS
        {
            vm.interpreter_returns.push(frame.address);
        }
        let unnamed = || is_known.then(|| vm::unnamed_frame(frame.address, frame.sp));
        let Some(function) = function.or_else(unnamed) else {
            frames.push(frame);
            continue;
        };
        let hide = |frame: &mut UnwoundFrame| {
            if frame.instruction.module == ModuleKey::File(serial) {
                frame.instruction.module = ModuleKey::Interpreter(serial);
            }
        };
        // What the interpreter's entry calls is the handler of one bytecode.
        frames.last_mut().map(hide);
        frames.extend(is_own.then_some(frame));
        frames.last_mut().map(hide);
        frames.push(function);
    }
}

/// The bytecodes and the position in the frame from `sp` to `top`, if it is shaped like one of the
/// interpreter's.
fn slots(sample: &Sample, sp: u64, top: u64) -> Option<(u64, u64)> {
    let slot = |depth| {
        vm::stack_word(sample, top.checked_sub(depth).filter(|&address| address >= sp)?).ok()
    };
    let is_pointer = |depth| slot(depth).is_some_and(|word| word & 3 == 1);
    // A small integer has its value in the upper half.
    let position = slot(POSITION_SLOT).filter(|&word| word as u32 == 0)? >> 32;
    let is_shaped = is_pointer(CONTEXT_SLOT)
        && is_pointer(FUNCTION_SLOT)
        && slot(ARGUMENT_COUNT_SLOT)? < MOST_ARGUMENTS;
    Some((slot(BYTECODES_SLOT)?, position)).filter(|_| is_shaped)
}

/// The interpreter's position, if the sampled registers are its own.
fn register(sample: &Sample, arch: Option<Arch>) -> Option<u64> {
    // The kernel's numbers of x19 and r9.
    sample.register(if arch == Some(Arch::Aarch64) { 19 } else { 17 })
}
