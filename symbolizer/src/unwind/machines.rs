//! The steps that only a virtual machine's own conventions explain.

use perfpipe_formats::named::StackEnd;

use super::cache::Site;
use super::frame::{Frame, Thread};
use super::rules::Registers;
use super::walk::{USER_DEPTH, Walk};
use crate::address::{Arrival, RunAddress};
use crate::runtimes::{JavaFrame, JavaStack, Vm};

impl Walk<'_> {
    /// Replaces the last frame, which is `frame`, with the Java frames from there on, and gives the
    /// native one that called them.
    pub(super) fn through_java(
        &mut self,
        vm: &Vm,
        thread: &mut Thread<'_>,
        frame: &Frame,
    ) -> Result<(Frame, Site), StackEnd> {
        self.catch_up(thread);
        let known = thread.registers.replace(Registers::default());
        let known = known.unwrap_or_else(|| Registers::sampled(self.abi, self.sample));
        let is_stopped = frame.arrival == Arrival::Stopped;
        let registers = std::array::from_fn(|number| {
            let number = number as u8;
            known.get(number).filter(|_| is_stopped || self.abi.preserved.contains(&number))
        });
        self.frames.pop();
        let stack = JavaStack {
            vm,
            sample: self.sample,
            arch: self.abi.arch,
            address_mask: self.address_mask,
            most_frames: USER_DEPTH,
        };
        let Frame { pc, arrival, sp, fp, .. } = *frame;
        let caller = stack.unwind(JavaFrame { pc, arrival, sp, fp }, registers, self.frames)?;
        self.land(Frame::returning(caller.pc, caller.sp, caller.fp))
    }

    /// The step from `frame` if its caller is one that V8 has deoptimised. Such a frame returns to
    /// the builtin that resumes it, which no call precedes. It adds those frames.
    #[cold]
    pub(super) fn past_deoptimised(
        &mut self,
        thread: &mut Thread<'_>,
        frame: &Frame,
    ) -> Option<(Frame, Site)> {
        let builtins = self.vm?.resumes_frames_from()?;
        let own = self.code.site(builtins, Arrival::Stopped).instruction.module;
        let (before, mut frame) = (self.frames.len(), *frame);
        while frame.may_have_frame_pointer(self.abi) && self.frames.len() < USER_DEPTH {
            let Ok(caller) = thread.by_frame_pointer(&frame) else { break };
            if let Ok(step) = self.land(caller) {
                let has_passed_one = self.frames.len() > before;
                return has_passed_one.then(|| self.leave_registers(thread)).map(|()| step);
            }
            frame =
                Frame { pc: caller.pc & self.address_mask, arrival: Arrival::Stopped, ..caller };
            let site = self.code.site(RunAddress(frame.pc), frame.arrival);
            if site.instruction.module != own {
                break;
            }
            self.push(&frame, &site);
        }
        self.frames.truncate(before);
        None
    }
}
