//! Steps from one frame to its caller, and checks that a frame can be where the step lands.

use perfpipe_formats::limits::STACK_DEPTH;
use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::Sample;

use super::cache::{ProcessCode, Site};
use super::frame::{Frame, Thread};
use super::probed_call::ProbedCall;
use super::rules::{Abi, Landing, Rule, Trait};
use crate::address::{Arrival, ModuleKey, RunAddress, UnwoundFrame};
use crate::runtimes::Vm;

/// Leaves room for the kernel's frames.
pub(super) const USER_DEPTH: usize = STACK_DEPTH - STACK_DEPTH / 8;

/// The unwinding of one sample.
pub(crate) struct Walk<'a> {
    pub(crate) code: ProcessCode<'a>,
    pub(crate) sample: &'a Sample,
    pub(crate) abi: &'static Abi,
    pub(crate) probed_calls: &'a [ProbedCall],
    pub(crate) vm: Option<&'a Vm>,
    /// The bits of a return address that are not a pointer authentication code.
    pub(crate) address_mask: u64,
    /// Receives the frames, innermost first. It starts empty.
    pub(crate) frames: &'a mut Vec<UnwoundFrame>,
    /// Scratch space: the CFA and rule of each frame whose saved registers are not read yet.
    pub(crate) skipped: &'a mut Vec<(u64, u32)>,
}

pub(super) type Step = Result<(Frame, Site), StackEnd>;

impl Walk<'_> {
    #[inline(always)]
    pub(super) fn push(&mut self, frame: &Frame, site: &Site) {
        let address = RunAddress(frame.arrival.instruction(frame.pc));
        self.frames.push(UnwoundFrame { instruction: site.instruction, address, sp: frame.sp });
    }

    pub(super) fn by_rule(&mut self, thread: &mut Thread<'_>, frame: &Frame, site: &Site) -> Step {
        match self.code.rule(site.rule) {
            Rule::Root | Rule::GrowsStack => Err(StackEnd::Root),
            Rule::Stop(end) | Rule::SwitchesStackUnlinked(end) => Err(*end),
            Rule::Table(_) => self.by_table(thread, frame, site, 0),
            // The word of a stub may be a link in the chain of frame pointers.
            Rule::Inferred(_)
                if site.instruction.module == ModuleKey::Generated
                    && frame.fp == Some(frame.sp) =>
            {
                self.by_frame_pointer(thread, frame, StackEnd::BrokenChain)
            }
            Rule::Inferred(tables) => {
                let mut failure = StackEnd::NoUnwindInfo;
                for index in 0..tables.len() {
                    match self.by_table(thread, frame, site, index) {
                        Ok(step) => return Ok(step),
                        // No frame pointer leads around a frame that is known to lack one.
                        Err(end @ (StackEnd::CopyFull | StackEnd::CopyShort)) => failure = end,
                        Err(_) => {}
                    }
                }
                if failure != StackEnd::NoUnwindInfo {
                    return Err(failure);
                }
                self.by_frame_pointer(thread, frame, failure)
            }
            Rule::Generated => self.by_generated(thread, frame, site),
            Rule::SwitchesStack if frame.fp == Some(0) => Err(StackEnd::Root),
            Rule::SwitchesStack => {
                let caller = thread.by_frame_pointer(frame)?;
                self.leave_registers(thread);
                if caller.pc == 0 { Err(StackEnd::Root) } else { self.land(caller) }
            }
        }
    }

    /// The step from a stopped frame whose table has led to no return address. Hand-written assembly
    /// often has a table that leaves out its pushes.
    #[cold]
    pub(super) fn despite_table(
        &mut self,
        thread: &mut Thread<'_>,
        frame: &Frame,
        site: &Site,
    ) -> Option<(Frame, Site)> {
        let has_table = matches!(self.code.rule(site.rule), Rule::Table(table) if !table.interrupts && !table.is_landing);
        let site = has_table.then(|| self.code.by_instructions(RunAddress(frame.pc), site))??;
        let step = self.by_table(thread, frame, &site, 0).ok();
        step.filter(|(_, caller_site)| caller_site.landing == Landing::Confirmed)
    }

    pub(super) fn by_table(
        &mut self,
        thread: &mut Thread<'_>,
        frame: &Frame,
        site: &Site,
        index: usize,
    ) -> Step {
        self.catch_up(thread);
        let (table, is_inferred) = match self.code.rule(site.rule) {
            Rule::Table(table) => (table, false),
            Rule::Inferred(tables) => (tables.get(index).ok_or(StackEnd::NoUnwindInfo)?, true),
            Rule::Root
            | Rule::Generated
            | Rule::SwitchesStack
            | Rule::SwitchesStackUnlinked(_)
            | Rule::GrowsStack
            | Rule::Stop(_) => return Err(StackEnd::BadUnwindInfo),
        };
        let (caller, registers) = thread.by_table(frame, table)?;
        if is_inferred && caller.pc == 0 {
            return Err(StackEnd::NoUnwindInfo);
        }
        if table.is_landing && !self.raises_exception(RunAddress(caller.pc)) {
            return Err(StackEnd::BadUnwindInfo);
        }
        let step = self.land(caller)?;
        thread.registers = Some(registers);
        Ok(step)
    }

    /// Whether the call that returns to `address` is one that raises or resumes an exception.
    fn raises_exception(&mut self, address: RunAddress) -> bool {
        self.code.callee(address).is_some_and(|callee| {
            let instruction = self.code.site(callee, Arrival::Stopped).instruction;
            self.code.has(UnwoundFrame::at(instruction, callee), Trait::RaisesExceptions)
        })
    }

    /// Reads the saved registers that quick steps have left out.
    pub(super) fn catch_up(&mut self, thread: &mut Thread<'_>) {
        for (cfa, rule) in self.skipped.drain(..) {
            if let Rule::Table(table) = self.code.rule(rule) {
                thread.restore_saved(cfa, table);
            }
        }
    }

    /// A step along a register that may hold anything; `broken` is why it is refused.
    pub(super) fn by_frame_pointer(
        &mut self,
        thread: &mut Thread<'_>,
        frame: &Frame,
        broken: StackEnd,
    ) -> Step {
        if !frame.may_have_frame_pointer(self.abi) {
            return Err(broken);
        }
        let caller = thread.by_frame_pointer(frame)?;
        self.leave_registers(thread);
        self.land(caller).map_err(|_| broken)
    }

    /// Nothing says where a frame without a table has put its caller's registers.
    pub(super) fn leave_registers(&mut self, thread: &mut Thread<'_>) {
        self.skipped.clear();
        thread.registers = Some(Default::default());
    }

    /// Accepts `caller` if a frame can be at its address.
    #[inline]
    pub(super) fn land(&mut self, mut caller: Frame) -> Step {
        caller.pc &= self.address_mask;
        let site = self.code.site(RunAddress(caller.pc), caller.arrival);
        match site.landing.check() {
            Ok(()) => Ok((caller, site)),
            Err(_) => self.land_elsewhere(caller, site),
        }
    }

    #[cold]
    fn land_elsewhere(&mut self, mut caller: Frame, mut site: Site) -> Step {
        let probed = self.probed_calls.iter().find(|call| call.caller_sp == caller.sp);
        match (probed, site.landing) {
            (Some(call), Landing::ProbeTrampoline | Landing::Unmapped) => {
                caller.pc = call.return_address & self.address_mask;
                site = self.code.site(RunAddress(caller.pc), caller.arrival);
            }
            // Coroutine libraries end a stack with a null return address. So does a step gone astray.
            _ if caller.pc == 0
                && self.frames.last().is_some_and(|&it| self.code.has(it, Trait::NeverReturns)) =>
            {
                return Err(StackEnd::Root);
            }
            _ => {}
        }
        site.landing.check().map(|()| (caller, site))
    }
}
