//! Hands a walk over to the rules of HotSpot, and takes it back in native code.

use perfpipe_formats::named::StackEnd;

use super::cache::Site;
use super::frame::{Frame, Thread};
use super::rules::Registers;
use super::walk::{USER_DEPTH, Walk};
use crate::address::Arrival;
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
}
