//! Steps out of HotSpot's interpreter.

use std::cell::Cell;

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::CodeKind;

use super::emulator::{Flow, State, Verdict};
use super::walker::{BROKEN, Callee, JavaFrame, Step, Walker};
use crate::address::{Arrival, UnwoundFrame};
use crate::runtimes::vm::{self, Code};

/// How far below the frame pointer these are.
const CALLER_SP_SLOT: u64 = 8;
const METHOD_SLOT: u64 = 24;

/// What the interpreter is about to do.
enum Outcome<'a> {
    /// Run, or take down, the method whose frame pointer this is.
    Runs(u64, Box<State<'a>>),
    /// Return there, having no frame any more.
    Returns(JavaFrame),
}

pub(super) fn step<'a>(
    walker: &Walker<'a>,
    code: &Code,
    frame: &JavaFrame,
    state: State<'a>,
    callee: Callee,
    frames: &mut Vec<UnwoundFrame>,
) -> Step {
    // A method that has called another has its frame.
    if callee == Callee::Method {
        return out_of(walker, frame, frame.fp.ok_or(BROKEN)?, &state, None, frames);
    }
    let current = state.get(walker.cpu.bytecode).filter(|_| frame.arrival == Arrival::Stopped);
    let before = frames.len();
    let step = match run_on(walker, code, frame, state) {
        Ok(Outcome::Runs(fp, state)) if method_at(walker, &state, fp) => {
            out_of(walker, frame, fp, &state, current, frames)
        }
        Ok(Outcome::Runs(..)) => Err(StackEnd::UnknownCode),
        Ok(Outcome::Returns(caller)) => Ok((caller, Callee::Other)),
        Err(end) => Err(end),
    };
    if step.is_err() && frames.len() == before {
        code.push(frame.address(), frame.sp, frames);
    }
    step
}

fn method_at(walker: &Walker<'_>, state: &State<'_>, fp: u64) -> bool {
    state.load(fp.wrapping_sub(METHOD_SLOT)).is_some_and(|it| walker.vm.bytecodes(it).is_some())
}

/// On entry and on exit, the frame pointer is the caller's, and may be any number if that is
/// compiled. Each piece of the interpreter ends with an indirect jump, and by then it is clear.
fn run_on<'a>(
    walker: &Walker<'a>,
    code: &Code,
    frame: &JavaFrame,
    state: State<'a>,
) -> Result<Outcome<'a>, StackEnd> {
    let runs = |fp, state: &State<'a>| Verdict::Done(Outcome::Runs(fp, Box::new(state.clone())));
    let can_return = Cell::new(false);
    // The interpreter and the call stub need only their frame pointers.
    let returns = |pc, state: &State<'a>| {
        can_return.set(true);
        let caller = walker.returning(pc, state.sp().unwrap_or(frame.sp), state.fp());
        match state.sp().is_some() || walker.kind_at(&caller) != Some(CodeKind::Compiled) {
            true => Verdict::Done(Outcome::Returns(caller)),
            false => Verdict::Abandon,
        }
    };
    let judge = |flow, _, state: &State<'a>| match flow {
        // Arm's interpreter also links frames to call the garbage collector, which hold no method.
        Flow::Leave(fp) if method_at(walker, state, fp) => runs(fp, state),
        Flow::Leave(fp) if walker.cpu.link.is_none() && Some(fp) == frame.fp && fp > frame.sp => {
            runs(fp, state)
        }
        Flow::Return(Some(pc)) => returns(pc, state),
        Flow::Indirect(target, register) => match (walker.catching(state, register), target) {
            (Some(caller), _) if register == Some(walker.cpu.handlers[0]) => {
                Verdict::Done(Outcome::Returns(caller))
            }
            _ if register == Some(walker.cpu.handlers[0]) => Verdict::Abandon,
            (_, Some(pc)) if walker.follows_java_call(pc) => returns(pc, state),
            // It returns to compiled code of which nothing is known.
            (_, Some(pc)) if walker.cpu.link.is_none() && register == Some(walker.cpu.bytecode) => {
                returns(pc, state)
            }
            _ => state.fp().map_or(Verdict::Abandon, |fp| runs(fp, state)),
        },
        Flow::Next
        | Flow::Leave(_)
        | Flow::Call
        | Flow::Jump(_)
        | Flow::Branch(_)
        | Flow::Return(None)
        | Flow::Trap => Verdict::Continue,
    };
    let unchanged = Box::new(state.clone());
    match (walker.run(code, frame, state, judge), frame.fp) {
        (Some(outcome), _) => Ok(outcome),
        // Its call is one that throws an exception, and never returns.
        (None, Some(fp)) if frame.arrival == Arrival::Returning && !can_return.get() => {
            Ok(Outcome::Runs(fp, unchanged))
        }
        (None, _) => Err(BROKEN),
    }
}

/// Adds the method whose frame pointer is `fp`, and whose bytecode may be the `current` one.
fn out_of(
    walker: &Walker<'_>,
    frame: &JavaFrame,
    fp: u64,
    state: &State<'_>,
    current: Option<u64>,
    frames: &mut Vec<UnwoundFrame>,
) -> Step {
    let method = walker.vm.bytecodes(state.read(fp.wrapping_sub(METHOD_SLOT))?);
    let saved = state.load(fp.wrapping_sub(walker.cpu.bytecode_slot));
    let named = method.and_then(|method| {
        let offset = [current, saved].into_iter().flatten().find_map(|it| method.offset(it));
        // A method that has only the address of the sampled one has its bytecodes elsewhere.
        let is_same = offset.is_some() || saved.is_none() || method.is_empty();
        is_same.then(|| method.frame(offset, frame.address(), frame.sp))
    });
    frames.push(named.unwrap_or_else(|| vm::unnamed_frame(frame.address(), frame.sp)));
    let mut caller = walker.below(state, fp.wrapping_add(16))?;
    if walker.kind_at(&caller) == Some(CodeKind::Compiled) {
        caller.sp = state.read(fp.wrapping_sub(CALLER_SP_SLOT))?;
    } else if !State::is_real(caller.sp) {
        caller.sp = frame.sp;
    }
    Ok((caller, Callee::Method))
}
