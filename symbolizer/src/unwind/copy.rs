//! Walks from a sample's registers to its root, through its copy of the stack.

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::Mode;

use super::cache::Site;
use super::frame::{Frame, Thread};
use super::rules::Rule;
use super::walk::{USER_DEPTH, Walk};
use crate::address::{Arrival, RunAddress};

/// Signals and coroutines move a walk to another stack, which may lie lower. A loop does too.
const STACK_SWITCHES: u32 = 64;

impl Walk<'_> {
    /// Unwinds through the copy of the stack, and returns why there are no more frames.
    pub(crate) fn through_copy(&mut self) -> StackEnd {
        let end = self.starting(Arrival::Stopped);
        // Inside a system call or a probe's trap, the sampled address lies after an instruction
        // that is still running, and may even lie past the end of its function.
        let in_trap = self.sample.mode() == Mode::Kernel && self.frames.len() == 1;
        if !in_trap || matches!(end, StackEnd::Root | StackEnd::CopyFull | StackEnd::CopyShort) {
            return end;
        }
        let leaf = self.frames.remove(0);
        if self.starting(Arrival::Returning) == StackEnd::Root {
            return StackEnd::Root;
        }
        self.frames.clear();
        self.frames.push(leaf);
        end
    }

    fn starting(&mut self, arrival: Arrival) -> StackEnd {
        let mut thread = Thread::new(self.abi, self.sample);
        let Some(mut frame) = thread.innermost() else { return StackEnd::NoRegisters };
        frame.arrival = arrival;
        let mut site = self.code.site(RunAddress(frame.pc), arrival);
        let mut switches = 0;
        self.skipped.clear();
        loop {
            self.push(&frame, &site);
            self.run_quickly(&mut thread, &mut frame, &mut site);
            if self.frames.len() >= USER_DEPTH {
                return StackEnd::DepthLimit;
            }
            if let Some(vm) = self.vm.filter(|vm| vm.unwinds(frame.pc)) {
                match self.through_java(vm, &mut thread, &frame) {
                    Ok(step) => (frame, site) = step,
                    Err(end) => return end,
                }
                continue;
            }
            if let Rule::SwitchesStackUnlinked(end) = *self.code.rule(site.rule) {
                return self.past_unlinked(&mut thread, &frame, end);
            }
            if *self.code.rule(site.rule) == Rule::GrowsStack {
                return self.past_stack_growth(&mut thread, &frame);
            }
            let mut step = self.by_rule(&mut thread, &frame, &site);
            if step.is_err() && frame.arrival == Arrival::Stopped {
                step = self.despite_table(&mut thread, &frame, &site).map_or(step, Ok);
            }
            if step.is_err_and(|end| end != StackEnd::Root) {
                step = self.past_deoptimised(&mut thread, &frame).map_or(step, Ok);
            }
            let (caller, caller_site) = match step {
                Ok(step) => step,
                Err(end @ (StackEnd::CopyFull | StackEnd::CopyShort)) => {
                    return self.past_copy(&mut thread, &frame, &site, end);
                }
                Err(end) => return end,
            };
            switches += u32::from(caller.sp <= frame.sp);
            if switches > STACK_SWITCHES {
                return StackEnd::BadUnwindInfo;
            }
            (frame, site) = (caller, caller_site);
        }
    }

    /// Adds callers for as long as their steps are of the common kind and nothing is amiss.
    fn run_quickly(&mut self, thread: &mut Thread<'_>, frame: &mut Frame, site: &mut Site) {
        let (mut last, mut quick, mut rule) = (*frame, site.quick, site.rule);
        let before = self.frames.len();
        while let Some(step) = quick
            && last.knows_sp
            && self.frames.len() < USER_DEPTH
            && let Ok(caller) = thread.by_quick(&last, step)
            && caller.sp > last.sp
        {
            let pc = caller.pc & self.address_mask;
            let next = self.code.site(RunAddress(pc), Arrival::Returning);
            if !next.landing.is_plausible() {
                break;
            }
            self.skipped.push((caller.sp, rule));
            (last, quick, rule) = (Frame { pc, ..caller }, next.quick, next.rule);
            self.push(&last, &next);
        }
        if self.frames.len() > before {
            (*frame, *site) = (last, self.code.site(RunAddress(last.pc), Arrival::Returning));
        }
    }
}
