//! What every kind of step through HotSpot's code needs.

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::CodeKind;

use super::cpu::{Cpu, Registers};
use super::emulator::{self, Flow, ReadStack, State, Verdict};
use crate::address::{Arrival, RunAddress};
use crate::runtimes::vm::{Code, Vm};

pub(super) const BROKEN: StackEnd = StackEnd::ScriptBroken;

/// The registers that a step needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct JavaFrame {
    pub(crate) pc: u64,
    pub(crate) arrival: Arrival,
    pub(crate) sp: u64,
    pub(crate) fp: Option<u64>,
}

impl JavaFrame {
    pub(super) fn address(&self) -> RunAddress {
        RunAddress(self.arrival.instruction(self.pc))
    }
}

/// What the frame before this one was, which limits where it can return to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Callee {
    /// A Java method.
    Method,
    /// A stub that is replacing a compiled frame, and may have begun to put others in its place.
    Rewriting,
    Other,
}

/// A frame's caller, and what the frame is to that caller.
pub(super) type Step = Result<(JavaFrame, Callee), StackEnd>;

pub(super) struct Walker<'a> {
    pub(super) vm: &'a Vm,
    pub(super) cpu: &'static Cpu,
    pub(super) stack: ReadStack<'a>,
    pub(super) address_mask: u64,
}

impl<'a> Walker<'a> {
    pub(super) fn state(&self, frame: &JavaFrame, registers: &Registers) -> State<'a> {
        let mut registers = *registers;
        registers[usize::from(self.cpu.sp)] = Some(frame.sp);
        registers[usize::from(self.cpu.fp)] = frame.fp;
        State::new(self.cpu, registers, self.stack)
    }

    pub(super) fn run<T>(
        &self,
        code: &Code,
        frame: &JavaFrame,
        state: State<'a>,
        judge: impl FnMut(Flow, u64, &State<'a>) -> Verdict<T>,
    ) -> Option<T> {
        emulator::run(
            self.cpu.arch,
            (code.record.start, &code.record.bytes),
            frame.pc,
            state,
            judge,
        )
    }

    pub(super) fn returning(&self, pc: u64, sp: u64, fp: Option<u64>) -> JavaFrame {
        JavaFrame { pc: pc & self.address_mask, arrival: Arrival::Returning, sp, fp }
    }

    /// The caller of a frame whose saved frame pointer and return address are just below `top`.
    pub(super) fn below(&self, state: &State<'_>, top: u64) -> Result<JavaFrame, StackEnd> {
        let pc = state.read(top.wrapping_sub(8))?;
        Ok(self.returning(pc, top, state.load(top.wrapping_sub(16))))
    }

    /// The caller of code that has no frame.
    pub(super) fn frameless(&self, state: &State<'_>) -> Result<JavaFrame, StackEnd> {
        let sp = state.sp().ok_or(BROKEN)?;
        Ok(match self.cpu.link {
            Some(link) => self.returning(state.get(link).ok_or(BROKEN)?, sp, state.fp()),
            None => self.returning(state.read(sp)?, sp.wrapping_add(8), state.fp()),
        })
    }

    /// The frame that gets an exception, if the jump through `register` goes to its handler.
    pub(super) fn catching(&self, state: &State<'_>, register: Option<u8>) -> Option<JavaFrame> {
        let (pc, sp) = (state.get(self.cpu.exception_pc)?, state.sp()?);
        let was_popped = self.cpu.link.is_none() && state.load(sp.wrapping_sub(8)) == Some(pc);
        let is_handler = was_popped || register.is_some_and(|it| self.cpu.handlers.contains(&it));
        (is_handler && self.follows_java_call(pc)).then(|| self.returning(pc, sp, state.fp()))
    }

    pub(super) fn kind_at(&self, frame: &JavaFrame) -> Option<CodeKind> {
        self.vm.code(frame.address()).map(|code| code.record.kind())
    }

    /// Whether a Java method can return to `pc`.
    pub(super) fn follows_java_call(&self, pc: u64) -> bool {
        let pc = pc & self.address_mask;
        pc == self.vm.start.call_stub_return
            || self.vm.code(RunAddress(pc.wrapping_sub(1))).is_some_and(|code| {
                code.record.kind() == CodeKind::Interpreter || is_described(code, pc)
            })
    }

    /// Refuses a frame that cannot have called `callee`. That is how a description shows itself to
    /// be of other code than was sampled.
    pub(super) fn check_arrival(
        &self,
        code: &Code,
        frame: &JavaFrame,
        callee: Callee,
    ) -> Result<(), StackEnd> {
        if frame.arrival == Arrival::Stopped || frame.pc == self.vm.start.call_stub_return {
            return Ok(());
        }
        let before = code.record.bytes.get(..frame.pc.wrapping_sub(code.record.start) as usize);
        let follows_call = || before.is_some_and(|bytes| self.cpu.ends_in_call(bytes));
        let is_possible = match (code.record.kind(), callee) {
            (CodeKind::Interpreter, _) => callee != Callee::Rewriting,
            // The wrappers of native methods have no debug info. One of them runs virtual threads.
            (CodeKind::Compiled, Callee::Method) if code.record.positions.is_empty() => {
                follows_call()
            }
            (CodeKind::Compiled, Callee::Method | Callee::Rewriting) => {
                is_described(code, frame.pc)
            }
            (CodeKind::Compiled, Callee::Other) => is_described(code, frame.pc) || follows_call(),
            // Instead of the frames that it has left in the heap, a virtual thread has this stub.
            (CodeKind::Continuation, Callee::Method) => return Err(StackEnd::VirtualThread),
            (
                CodeKind::Stub | CodeKind::Adapter | CodeKind::Rewriting | CodeKind::Continuation,
                _,
            ) => follows_call(),
            (CodeKind::Frameless | CodeKind::Unknown, _) => false,
        };
        if is_possible { Ok(()) } else { Err(BROKEN) }
    }
}

/// Whether the compiled method `code` has its complete frame when a call returns to `pc`.
pub(super) fn is_described(code: &Code, pc: u64) -> bool {
    let offset = u32::try_from(pc.wrapping_sub(code.record.start));
    offset.is_ok_and(|offset| code.record.positions.binary_search(&offset).is_ok())
        || code.record.deopt_handlers.contains(&pc)
}
