//! Steps from a frame in generated code, by its instructions or else by its frame pointer.

use perfpipe_formats::named::StackEnd;

use super::cache::Site;
use super::frame::{Frame, Thread};
use super::rules::{Confidence, Landing, Rule, Table, Trait};
use super::walk::{Step, Walk};
use crate::address::{Arrival, ModuleAddress, ModuleKey, RunAddress, UnwoundFrame};

/// A compiled regular expression calls only small helpers, so it and its callers are among this
/// many of the innermost frames.
const REGEXP_DEPTH: usize = 8;

impl Walk<'_> {
    /// A caller that the frame pointers may have passed over. If the innermost function has not
    /// linked its frame, its return address is on top of the stack. A stale one may be there too, so
    /// where its instructions do not settle the matter, this is only a candidate.
    pub(crate) fn possible_caller(&mut self) -> Option<UnwoundFrame> {
        let [leaf, next, ..] = self.frames[..] else { return None };
        if !leaf.is_generated() || self.abi.has_link_register() {
            return None;
        }
        let mut thread = Thread::new(self.abi, self.sample);
        let frame = thread.innermost()?;
        let top = thread.word(frame.sp, 0).ok()?;
        let own = self.code.site(leaf.address, Arrival::Stopped);
        let site = self.code.site(RunAddress(top), Arrival::Returning);
        let traced = self.code.traced(frame.pc, Arrival::Stopped, &own);
        let is_traced = traced.is_some_and(|(site, confidence)| {
            let has_found_it = next.address.0 == Arrival::Returning.instruction(top);
            let is_by_fp = self.code.rule(site.rule).keeps_frame_pointer() == Some(true);
            has_found_it || confidence == Confidence::Exact && is_by_fp
        });
        let is_possible = !is_traced
            && *self.code.rule(own.rule) == Rule::Generated
            && site.landing.is_plausible()
            && self.code.rule(site.rule).keeps_frame_pointer() != Some(false);
        let address = RunAddress(Arrival::Returning.instruction(top));
        is_possible.then_some(UnwoundFrame::at(site.instruction, address))
    }

    /// Names the code that PCRE2 has generated, which no perf map describes.
    pub(super) fn name_regexp(&mut self) {
        let innermost = self.frames.len().min(REGEXP_DEPTH);
        let frames = &mut self.frames[..innermost];
        let Some(start) = frames.iter().position(UnwoundFrame::is_generated) else { return };
        let length = frames[start..].iter().take_while(|it| it.is_generated()).count();
        let (generated, callers) = frames[start..].split_at_mut(length);
        // One more function comes between, if the expression has no stack of its own.
        let mut callers = callers.iter().take(2).filter(|it| !it.is_generated());
        if callers.any(|&caller| self.code.has(caller, Trait::RunsRegExps)) {
            for frame in generated {
                frame.instruction = ModuleAddress { module: ModuleKey::RegExp, address: 0 };
            }
        }
    }

    pub(super) fn by_generated(
        &mut self,
        thread: &mut Thread<'_>,
        frame: &Frame,
        site: &Site,
    ) -> Step {
        let is_in_prologue = matches!(self.frames[..], [leaf, _]
            if !leaf.is_generated()
                && frame.sp == self.abi.offset(leaf.sp, self.abi.word.into())
                && self.code.has(leaf, Trait::LinksCallersFrame));
        if is_in_prologue
            || frame.arrival == Arrival::Stopped && self.code.awaits_prologue(frame.pc)
        {
            let (caller, _) = thread.by_table(frame, &Table::frameless(self.abi, 0))?;
            return self.land(caller);
        }
        if frame.arrival == Arrival::Stopped && self.code.is_unlinked(frame.pc) {
            let (caller, _) = thread.by_table(frame, &Table::frameless(self.abi, 0))?;
            self.leave_registers(thread);
            return self.land(Frame { knows_sp: false, ..caller });
        }
        let knows_sp = thread.sp_by_generated_fp != Some(frame.sp);
        let step = match knows_sp.then(|| self.by_trace(thread, frame, site, false)).flatten() {
            Some(step) => step,
            None => {
                // A slot that the frame has not written yet can hold a stale frame pointer.
                let may_have_pushed =
                    frame.arrival == Arrival::Stopped && self.code.may_follow_push(frame.pc);
                let linked = if may_have_pushed { thread.link_pushed_frame(frame) } else { *frame };
                let step = self.by_frame_pointer(thread, &linked, StackEnd::BrokenChain);
                let step =
                    step.or_else(|end| self.by_trace(thread, frame, site, true).ok_or(end))?;
                thread.sp_by_generated_fp = Some(step.0.sp);
                step
            }
        };
        Ok(step)
    }

    /// The step that the instructions show, if the caller's code bears it out.
    fn by_trace(
        &mut self,
        thread: &mut Thread<'_>,
        frame: &Frame,
        site: &Site,
        is_last_resort: bool,
    ) -> Option<(Frame, Site)> {
        let (site, confidence) = self.code.traced(frame.pc, frame.arrival, site)?;
        if confidence == Confidence::Doubtful && !is_last_resort {
            return None;
        }
        self.catch_up(thread);
        let registers = thread.registers;
        let (caller, caller_site) = self.by_table(thread, frame, &site, 0).ok()?;
        let is_by_fp = self.code.rule(site.rule).keeps_frame_pointer() == Some(true);
        // An interpreter pushes return addresses that no call precedes.
        let is_borne_out = caller_site.landing == Landing::Confirmed
            || caller_site.instruction.module == ModuleKey::Generated
                && (confidence == Confidence::Exact || self.code.follows_generated_call(caller.pc));
        if !is_borne_out || caller.sp < frame.sp {
            thread.registers = registers;
            return None;
        }
        thread.sp_by_generated_fp = is_by_fp.then_some(caller.sp);
        Some((caller, caller_site))
    }
}
