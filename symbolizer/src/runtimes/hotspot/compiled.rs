//! Steps out of machine code that is not the interpreter: compiled methods, and stubs.

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::CodeKind;

use super::emulator::{Flow, State, Verdict};
use super::walker::{BROKEN, Callee, JavaFrame, Step, Walker, is_described};
use crate::address::{Arrival, UnwoundFrame};
use crate::runtimes::vm::Code;

/// A compiled method, or the wrapper of a native one.
pub(super) fn method<'a>(
    walker: &Walker<'a>,
    code: &Code,
    frame: &JavaFrame,
    state: State<'a>,
    frames: &mut Vec<UnwoundFrame>,
) -> Step {
    let record = &code.record;
    let complete = |state: &State<'_>| {
        walker.below(state, state.sp().ok_or(BROKEN)?.wrapping_add(record.frame_bytes.into()))
    };
    if frame.arrival == Arrival::Returning && is_described(code, frame.pc) {
        let mut original = *frame;
        if record.deopt_handlers.contains(&frame.pc) {
            let slot = frame.sp.wrapping_add(record.original_pc_offset.into());
            original.pc = state.read(slot)? & walker.address_mask;
        }
        code.push(original.address(), frame.sp, frames);
        return Ok((complete(&state)?, Callee::Method));
    }
    if frame.pc.wrapping_sub(record.start) >= record.stubs_offset.into()
        && !record.positions.is_empty()
    {
        // The method has called one of its own stubs, which leads on to the real callee.
        let caller = leave(walker, code, frame, state, |_, _| None).ok();
        let is_own = |caller: &JavaFrame| is_described(code, caller.pc);
        if let Some(caller) = caller.filter(is_own) {
            return Ok((caller, Callee::Other));
        }
        code.push(frame.address(), frame.sp, frames);
        return Err(BROKEN);
    }
    code.push(frame.address(), frame.sp, frames);
    let at_call = |next, state: &State<'_>| is_described(code, next).then(|| complete(state));
    let caller = match leave(walker, code, frame, state.clone(), at_call) {
        // No prologue or epilogue loops for ever, or jumps through a table.
        Err(StackEnd::NoUnwindInfo) if record.frame_bytes > 0 => complete(&state),
        caller => caller,
    };
    Ok((caller?, Callee::Method))
}

pub(super) fn stub<'a>(
    walker: &Walker<'a>,
    code: &Code,
    frame: &JavaFrame,
    state: State<'a>,
    frames: &mut Vec<UnwoundFrame>,
) -> Step {
    code.push(frame.address(), frame.sp, frames);
    let (kind, frame_bytes) = (code.record.kind(), u64::from(code.record.frame_bytes));
    let has_called = frame.arrival == Arrival::Returning;
    let caller = if frame.pc == walker.vm.start.call_stub_return {
        walker.below(&state, frame.fp.ok_or(BROKEN)?.wrapping_add(16))
    } else if has_called && frame_bytes > 0 {
        walker.below(&state, frame.sp.wrapping_add(frame_bytes))
    } else if kind == CodeKind::Frameless {
        walker.frameless(&state)
    } else if kind == CodeKind::Rewriting {
        Err(BROKEN)
    } else {
        leave(walker, code, frame, state, |_, _| None)
    };
    Ok((caller?, if kind == CodeKind::Rewriting { Callee::Rewriting } else { Callee::Other }))
}

/// Runs on until the code returns, jumps to other code, or makes a call at which `at_call` knows the
/// caller. It is given that call's return address.
fn leave<'a>(
    walker: &Walker<'a>,
    code: &Code,
    frame: &JavaFrame,
    state: State<'a>,
    at_call: impl Fn(u64, &State<'a>) -> Option<Result<JavaFrame, StackEnd>>,
) -> Result<JavaFrame, StackEnd> {
    let is_outside =
        |target: u64| target.wrapping_sub(code.record.start) >= code.record.length.into();
    let kind = code.record.kind();
    let judge = |flow, next, state: &State<'a>| match flow {
        Flow::Return(Some(pc)) => match state.sp() {
            Some(sp) => Verdict::Done(Ok(walker.returning(pc, sp, state.fp()))),
            None => Verdict::Abandon,
        },
        // The return address is beyond the copy, or the path has lost it.
        Flow::Return(None) => match state.sp().map(|sp| state.read(sp.wrapping_sub(8))) {
            Some(Err(end @ StackEnd::CopyFull)) => Verdict::Done(Err(end)),
            _ => Verdict::Abandon,
        },
        Flow::Call => at_call(next, state).map_or(Verdict::Continue, Verdict::Done),
        Flow::Jump(target) if is_outside(target) => tail_call(walker, state),
        Flow::Indirect(..) if kind == CodeKind::Adapter => through_adapter(walker, frame, state),
        // In a method, it is a `switch` unless it is known to lead out.
        Flow::Indirect(target, _)
            if kind == CodeKind::Compiled && !target.is_some_and(is_outside) =>
        {
            // The intrinsics of method handles are nothing but such a jump.
            if code.record.frame_bytes == 0 { tail_call(walker, state) } else { Verdict::Abandon }
        }
        Flow::Indirect(_, register) => match walker.catching(state, register) {
            Some(caller) => Verdict::Done(Ok(caller)),
            None => tail_call(walker, state),
        },
        Flow::Next | Flow::Leave(_) | Flow::Jump(_) | Flow::Branch(_) | Flow::Trap => {
            Verdict::Continue
        }
    };
    walker.run(code, frame, state, judge).unwrap_or(Err(StackEnd::NoUnwindInfo))
}

/// A jump that does not leave a return address in its place is one of some other kind.
fn tail_call(walker: &Walker<'_>, state: &State<'_>) -> Verdict<Result<JavaFrame, StackEnd>> {
    match walker.frameless(state) {
        Ok(caller) if walker.vm.unwinds(caller.pc) => Verdict::Done(Ok(caller)),
        Ok(_) | Err(_) => Verdict::Abandon,
    }
}

/// An adapter moves the stack pointer to make room for arguments, and the return address with it.
fn through_adapter(
    walker: &Walker<'_>,
    frame: &JavaFrame,
    state: &State<'_>,
) -> Verdict<Result<JavaFrame, StackEnd>> {
    let pc = match walker.cpu.link {
        Some(link) => state.get(link),
        None => state.get(walker.cpu.sp).and_then(|sp| state.load(sp)),
    };
    let Some(mut caller) = pc.map(|pc| walker.returning(pc, frame.sp, state.fp())) else {
        return Verdict::Abandon;
    };
    if walker.kind_at(&caller) == Some(CodeKind::Compiled) {
        let Some(sp) = state.get(walker.cpu.caller_sp(walker.vm.start.version)) else {
            return Verdict::Abandon;
        };
        caller.sp = sp;
    }
    Verdict::Done(Ok(caller))
}
