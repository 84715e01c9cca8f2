//! Unwinds through the code that HotSpot generates, and names its frames.
//!
//! Compiled methods keep no frame pointer, but have a frame of a fixed size at each of their calls.
//! Interpreted methods keep one, and their `Method*` lies at a fixed distance from it. For a frame
//! at any other instruction, the `emulator` runs the code on until one of those rules applies.

mod compiled;
mod cpu;
mod emulator;
mod interpreter;
#[cfg(test)]
mod tests;
mod walker;

use perfpipe_formats::Arch;
use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{CodeKind, Sample};

use super::vm::{self, Vm};
use crate::address::UnwoundFrame;
use cpu::{Cpu, Registers};
pub(crate) use walker::JavaFrame;
use walker::{Callee, Walker};

/// One sample of a process that runs HotSpot.
pub(crate) struct JavaStack<'a> {
    pub(crate) vm: &'a Vm,
    pub(crate) sample: &'a Sample,
    pub(crate) arch: Arch,
    /// The bits of a return address that are not a pointer authentication code.
    pub(crate) address_mask: u64,
    pub(crate) most_frames: usize,
}

impl JavaStack<'_> {
    /// Adds `frame`, which has `registers`, and its callers to `frames`, and gives the first caller
    /// outside generated code.
    pub(crate) fn unwind(
        &self,
        mut frame: JavaFrame,
        mut registers: Registers,
        frames: &mut Vec<UnwoundFrame>,
    ) -> Result<JavaFrame, StackEnd> {
        let Self { vm, sample, address_mask, .. } = *self;
        let cpu = Cpu::of(self.arch).ok_or(StackEnd::NoRegisters)?;
        let stack = &|address| vm::stack_word(sample, address);
        let walker = Walker { vm, cpu, stack, address_mask };
        let (mut callee, mut steps_in_place) = (Callee::Other, 0);
        while vm.unwinds(frame.pc) {
            let Some(code) = vm.code(frame.address()) else {
                frames.push(vm::unnamed_frame(frame.address(), frame.sp));
                return Err(StackEnd::UnknownCode);
            };
            walker.check_arrival(code, &frame, callee)?;
            let own = std::mem::take(&mut registers);
            let state = walker.state(&frame, &own);
            if code.record.kind() == CodeKind::Stub && cpu.link.is_none() {
                // The interpreter calls the stubs of `Math` with no frame, and returns by this register.
                let caller_sp = usize::from(cpu.caller_sp(vm.start.version));
                registers[caller_sp] = own[caller_sp];
            }
            let caller;
            (caller, callee) = match code.record.kind() {
                CodeKind::Interpreter => {
                    interpreter::step(&walker, code, &frame, state, callee, frames)
                }
                CodeKind::Compiled => compiled::method(&walker, code, &frame, state, frames),
                CodeKind::Stub
                | CodeKind::Frameless
                | CodeKind::Adapter
                | CodeKind::Rewriting
                | CodeKind::Continuation
                | CodeKind::Unknown => compiled::stub(&walker, code, &frame, state, frames),
            }?;
            // Only a frame that has pushed nothing has its caller's stack pointer.
            steps_in_place += u32::from(caller.sp <= frame.sp);
            if steps_in_place > 4 {
                return Err(StackEnd::ScriptBroken);
            } else if frames.len() >= self.most_frames {
                frames.truncate(self.most_frames);
                return Err(StackEnd::DepthLimit);
            }
            frame = caller;
        }
        (callee == Callee::Other).then_some(frame).ok_or(StackEnd::ScriptBroken)
    }
}
