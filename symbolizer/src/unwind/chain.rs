//! Follows lists of return addresses that the kernel or the processor made.
//!
//! The kernel follows frame pointers blindly, and passes over any function that keeps none. So a
//! chain is believed only up to such a function.

use perfpipe_formats::named::StackEnd;

use super::cache::Site;
use super::frame::{Frame, Thread};
use super::rules::{Rule, Trait};
use super::walk::{USER_DEPTH, Walk};
use crate::address::{Arrival, ModuleKey, RunAddress};

impl<'a> Walk<'a> {
    /// Takes the stack from the kernel's chain, which holds at most `limit` entries.
    pub(crate) fn along_chain(&mut self, limit: usize) -> StackEnd {
        let Some((&pc, mut callers)) = self.sample.user_chain.split_first() else {
            return StackEnd::NoRegisters;
        };
        let mut site = self.push_stopped(pc);
        let is_generated = *self.code.rule(site.rule) == Rule::Generated;
        let traced = is_generated.then(|| self.code.traced(pc, Arrival::Stopped, &site)).flatten();
        let table = traced.and_then(|(traced, _)| self.code.rule(traced.rule).first_table());
        let is_unlinked = table.is_some_and(|table| table.of(self.abi.fp).is_none())
            || is_generated && self.code.is_unlinked(pc);
        if is_unlinked || self.code.rule(site.rule).keeps_frame_pointer() == Some(false) {
            // A leaf often has no frame, and the chain then lacks only the leaf's own caller.
            let mut thread = Thread::new(self.abi, self.sample);
            self.skipped.clear();
            let Some(Ok((caller, caller_site))) =
                thread.innermost().map(|leaf| self.by_rule(&mut thread, &leaf, &site))
            else {
                return self.follow(None, callers, limit);
            };
            if is_generated && thread.sp_by_generated_fp.is_some() {
                return self.follow(Some(site), callers, limit);
            } else if caller.fp != self.abi.sampled(self.sample, self.abi.fp) {
                callers = &[];
            }
            self.push(&caller, &caller_site);
            site = caller_site;
        }
        self.follow(Some(site), callers, limit)
    }

    /// Takes the stack from the processor's record of the calls in progress.
    pub(crate) fn along_branches(&mut self, pc: u64) -> StackEnd {
        let mut site = self.push_stopped(pc);
        for branch in self.sample.branches.iter().take(USER_DEPTH - 1) {
            site = self.push_stopped(branch.from);
        }
        self.end_of_chain(Some(site), StackEnd::DepthLimit)
    }

    /// Adds the frame of a thread that was stopped at `pc`.
    pub(crate) fn push_stopped(&mut self, pc: u64) -> Site {
        let site = self.code.site(RunAddress(pc), Arrival::Stopped);
        self.push(&Frame { arrival: Arrival::Stopped, ..Frame::returning(pc, 0, None) }, &site);
        site
    }

    /// Goes on from `frame`, whose caller is not in the copy, if the kernel's chain passes through
    /// that very frame. `end` is the reason to give if the root stays out of reach.
    pub(super) fn past_copy(
        &mut self,
        thread: &mut Thread<'_>,
        frame: &Frame,
        site: &Site,
        end: StackEnd,
    ) -> StackEnd {
        let Some(callers) = self.chain_above(thread, frame) else { return end };
        let last = self.follow_chain(Some(*site), callers);
        if last.is_some_and(|last| self.is_root(&last)) { StackEnd::Root } else { end }
    }

    /// Goes on from `frame`, which has left its caller's frame pointer as it was. The chain passes
    /// over that caller, but the instruction that called it says which function it is.
    pub(super) fn past_unlinked(
        &mut self,
        thread: &mut Thread<'_>,
        frame: &Frame,
        end: StackEnd,
    ) -> StackEnd {
        let Some(callers) = self.chain_above(thread, frame) else { return end };
        let Some(caller) = self.code.callee(RunAddress(callers[0])) else { return end };
        self.push_stopped(caller.0);
        let last = self.follow_chain(None, callers);
        self.end_of_chain(last, StackEnd::CopyShort)
    }

    /// Goes on from Go's `runtime.morestack` to the goroutine whose stack it grows. Neither that nor
    /// the function that called it has linked a frame, so the chain passes over that function, which
    /// stays unknown, and over its caller.
    pub(super) fn past_stack_growth(&mut self, thread: &mut Thread<'_>, frame: &Frame) -> StackEnd {
        let called_by_newstack = self.frames.iter().rev().nth(2).copied();
        let has_left =
            called_by_newstack.is_some_and(|it| self.code.has(it, Trait::LeavesGoroutine));
        let Some(callers) = self.chain_above(thread, frame).filter(|_| !has_left) else {
            return StackEnd::Root;
        };
        let caller = self.code.callee(RunAddress(callers[0])).unwrap_or_default();
        self.push_stopped(0);
        self.push_stopped(caller.0);
        let last = self.follow_chain(None, callers);
        self.end_of_chain(last, StackEnd::CopyShort)
    }

    /// The entries of the kernel's chain, at least one, that it found from `frame`'s frame pointer
    /// on.
    fn chain_above(&self, thread: &mut Thread<'_>, frame: &Frame) -> Option<&'a [u64]> {
        let mut fp = self.abi.sampled(self.sample, self.abi.fp)?;
        let mut callers = self.sample.user_chain.get(1..)?;
        // Retracing the kernel's steps through the copy tells which entry belongs to which frame.
        while fp != frame.fp? {
            callers.split_off_first()?;
            fp = thread.word(fp, 0).ok()?;
        }
        (!callers.is_empty()).then_some(callers)
    }

    fn follow(&mut self, site: Option<Site>, callers: &[u64], limit: usize) -> StackEnd {
        let before = self.frames.len();
        let last = self.follow_chain(site, callers);
        let entries = self.sample.user_chain.len() + self.sample.kernel_chain.len();
        let is_at_limit = self.frames.len() - before >= callers.len() && entries >= limit;
        let end = if is_at_limit { StackEnd::DepthLimit } else { StackEnd::BrokenChain };
        self.end_of_chain(last, end)
    }

    /// Adds the `callers` of the frame at `site` that can be believed, and returns the last site.
    fn follow_chain(&mut self, mut site: Option<Site>, callers: &[u64]) -> Option<Site> {
        for &pc in callers {
            // Only the stack tells whether a stub keeps a frame pointer, and recent ones do.
            let in_file = site.filter(|site| site.instruction.module != ModuleKey::Generated);
            let rule = in_file.map(|site| self.code.rule(site.rule));
            let passes_over = matches!(rule, Some(Rule::Table(it)) if it.has_callers_frame_pointer);
            let is_last = |r: &Rule| *r == Rule::Root || r.keeps_frame_pointer() == Some(false);
            if self.frames.len() + usize::from(passes_over) >= USER_DEPTH {
                break;
            }
            if passes_over {
                let Some(passed_over) = self.code.callee(RunAddress(pc)) else { break };
                self.push_stopped(passed_over.0);
            } else if rule.is_some_and(is_last) {
                break;
            }
            let Ok((caller, caller_site)) = self.land(Frame::returning(pc, 0, None)) else { break };
            self.push(&caller, &caller_site);
            site = Some(caller_site);
        }
        site
    }

    fn end_of_chain(&mut self, last: Option<Site>, otherwise: StackEnd) -> StackEnd {
        if last.is_some_and(|last| self.is_root(&last)) { StackEnd::Root } else { otherwise }
    }

    /// The C library often keeps no frame pointers, so that a whole chain ends just inside it.
    fn is_root(&mut self, last: &Site) -> bool {
        *self.code.rule(last.rule) == Rule::Root
            || self.frames.last().is_some_and(|&frame| self.code.has(frame, Trait::StartsThreads))
    }
}
