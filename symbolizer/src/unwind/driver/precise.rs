//! Unwinds the samples of precise events, whose parts are from two moments.
//!
//! Intel's PEBS and AMD's IBS note the instruction that caused the event, and interrupt the thread a
//! little later. The sample's address, also among its registers, is the precise one. Its chain and
//! its stack memory are from the interrupt. Its other registers are the interrupt's too, except with
//! adaptive PEBS, where they are those that the precise instruction left behind. A sample does not
//! say which, so each reading is tried, and checked against the call that its return address follows.
//!
//! `perf record --call-graph dwarf` records no chain, and so not the interrupt's address. A thread
//! that has returned by then is in a function that calls the precise one, and one that has called on
//! has left a return address into it. Those places are tried last.

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use perfpipe_binary::LinkAddress;
use perfpipe_formats::Header;
use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{Mode, Sample};

use super::Unwinder;
use crate::address::{Arrival, RunAddress, UnwoundFrame};
use crate::direct_calls::DirectCalls;
use crate::space::AddressSpace;
use crate::unwind::rules::Abi;
use crate::unwind::sample::TrackedSample;

/// The kernel's numbers of x86's registers.
const STACK_POINTER: u32 = 7;
const INSTRUCTION_POINTER: u32 = 8;

/// How many calls a thread can enter between the event and the interrupt.
const CALLS_IN_SKID: usize = 3;
/// How much of the stack those calls are taken to fill at most.
const WORDS_IN_SKID: usize = 256;
const LARGEST_FUNCTION: u64 = 1 << 20;

/// What the call instruction in a stack's second frame says about its first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CallCheck {
    NoCaller,
    /// It calls another function, which is right only after a tail call.
    OtherCallee,
    Unknown,
    Confirmed,
}

/// Whether a walk went as far as the stack or its copy does, and the check of its first step.
type Rank = (bool, CallCheck);

pub(super) fn applies_to(sample: &Sample, header: &Header) -> bool {
    let is_precise = sample.exact_ip || header.events[sample.event as usize].precision > 0;
    is_precise && sample.mode() == Mode::User
}

impl Unwinder {
    pub(super) fn walk_precise(
        &mut self,
        tracked: &mut TrackedSample,
        header: &Header,
    ) -> StackEnd {
        let abi = Abi::of_sample(header.architecture(), &tracked.sample);
        let end = match abi.filter(|abi| !abi.has_link_register()) {
            Some(abi) => self.walk_best_reading(tracked, header, abi),
            None => self.walk(tracked, header, header.architecture()),
        };
        self.remove_skid(tracked, abi.unwrap_or(Abi::FOR_CHAINS));
        end
    }

    fn walk_best_reading(
        &mut self,
        tracked: &mut TrackedSample,
        header: &Header,
        abi: &'static Abi,
    ) -> StackEnd {
        let (sample, arch) = (&mut tracked.sample, header.architecture());
        // If the interrupt came in the kernel, so did the registers, and only the chain is of use.
        let sp = sample.register(STACK_POINTER).filter(|&sp| (sp as i64) >= 0);
        let (Some(sp), Some(ip)) = (sp, sample.register(INSTRUCTION_POINTER)) else {
            (sample.register_mask, sample.registers) = Default::default();
            return self.walk(tracked, header, arch);
        };
        let interrupt = sample.user_chain.first().filter(|&&pc| pc != ip).map(|&pc| (pc, sp));
        let (space, is_exact) = (tracked.space.clone(), sample.exact_ip);
        let afterwards = std::iter::once_with(|| after_instruction(&space, abi, ip, sp));
        let afterwards = afterwards.take(is_exact.into()).flatten();
        let mut best = ((false, CallCheck::NoCaller), (ip, sp));
        for reading in interrupt.into_iter().chain([(ip, sp)]).chain(afterwards) {
            let (end, rank) = self.walk_from(reading, tracked, header, abi);
            // A chain that starts at the precise address shows that the thread has not moved on.
            let has_stayed = tracked.sample.user_chain.first() == Some(&ip);
            if rank == (true, CallCheck::Confirmed) || rank.0 && has_stayed {
                return end;
            } else if rank > best.0 {
                best = (rank, reading);
            }
        }
        if let Some(end) = self.walk_displaced(sp, best.0, tracked, header, abi) {
            return end;
        }
        let (end, (_, check)) = self.walk_from(best.1, tracked, header, abi);
        // A callee's frame pointer makes the precise function look like its own caller.
        if let ([leaf, caller, ..], CallCheck::OtherCallee) = (&self.frames[..], check)
            && leaf.instruction.module == caller.instruction.module
            && function_of(&space, *leaf) == function_of(&space, *caller)
        {
            self.frames.remove(1);
        }
        end
    }

    /// Walks as if the thread were at `pc` with the stack pointer `sp`.
    fn walk_from(
        &mut self,
        (pc, sp): (u64, u64),
        tracked: &mut TrackedSample,
        header: &Header,
        abi: &'static Abi,
    ) -> (StackEnd, Rank) {
        set_register(&mut tracked.sample, INSTRUCTION_POINTER, pc);
        set_register(&mut tracked.sample, STACK_POINTER, sp);
        self.frames.clear();
        let end = self.walk(tracked, header, header.architecture());
        let is_sound = matches!(end, StackEnd::Root | StackEnd::CopyFull | StackEnd::DepthLimit);
        (end, (is_sound && self.frames.len() > 1, self.check_call(&tracked.space, abi)))
    }

    /// Walks from a caller or a callee of the precise function, if that ranks above `to_beat` and
    /// all the candidates that do so agree on the functions.
    fn walk_displaced(
        &mut self,
        sp: u64,
        to_beat: Rank,
        tracked: &mut TrackedSample,
        header: &Header,
        abi: &'static Abi,
    ) -> Option<StackEnd> {
        let (space, ip) = (tracked.space.clone(), RunAddress(tracked.sample.ip));
        let precise = self.frame_at(&space, abi, ip, Arrival::Stopped);
        let (function, module) = (function_of(&space, precise)?, space.module(ip)?);
        let (bias, binary) = (ip.0.wrapping_sub(precise.instruction.address), module.binary()?);
        let mut in_callee = top_words(&tracked.sample, sp, abi.word);
        in_callee.retain(|&(pc, _)| {
            let entry = (pc.abs_diff(ip.0) < LARGEST_FUNCTION)
                .then(|| binary.frame_entry(LinkAddress(pc.wrapping_sub(bias))));
            entry.flatten().is_some_and(|entry| entry.start() == function)
        });
        let calls = module.direct_calls.get_or_init(|| DirectCalls::of(binary.image()));
        let in_caller =
            calls.returns_from(function).map(|pc| ((pc.0.wrapping_add(bias), sp), true));
        let mut found: Option<(Vec<UnwoundFrame>, StackEnd)> = None;
        for (reading, has_returned) in in_caller.chain(in_callee.into_iter().map(|it| (it, false)))
        {
            let (end, rank) = self.walk_from(reading, tracked, header, abi);
            if rank <= to_beat.max((true, CallCheck::OtherCallee)) {
                continue;
            }
            self.frames[0] = self.frame_at(&space, abi, RunAddress(reading.0), Arrival::Returning);
            self.frames.splice(..usize::from(!has_returned), [precise]);
            let start = |frame: &UnwoundFrame| function_of(&space, *frame);
            let (first, _) = found.get_or_insert_with(|| (self.frames.clone(), end));
            if !first.iter().map(start).eq(self.frames.iter().map(start)) {
                return None;
            }
        }
        let end;
        (self.frames, end) = found?;
        tracked.possible_caller = None;
        Some(end)
    }

    fn frame_at(
        &mut self,
        space: &AddressSpace,
        abi: &'static Abi,
        pc: RunAddress,
        arrival: Arrival,
    ) -> UnwoundFrame {
        let instruction = self.sites.within(space, abi).site(pc, arrival).instruction;
        UnwoundFrame::at(instruction, RunAddress(arrival.instruction(pc.0)))
    }

    fn check_call(&mut self, space: &AddressSpace, abi: &'static Abi) -> CallCheck {
        let [leaf, caller, ..] = self.frames[..] else { return CallCheck::NoCaller };
        let callee =
            self.sites.within(space, abi).callee(RunAddress(caller.address.0.wrapping_add(1)));
        let callee = callee.map(|address| self.frame_at(space, abi, address, Arrival::Stopped));
        // A call into another file goes to a stub.
        let callee = callee.filter(|it| it.instruction.module == leaf.instruction.module);
        match (callee.and_then(|it| function_of(space, it)), function_of(space, leaf)) {
            (Some(called), Some(own)) if called == own => CallCheck::Confirmed,
            (Some(_), Some(_)) => CallCheck::OtherCallee,
            _ => CallCheck::Unknown,
        }
    }

    /// Ends the stack at the precise instruction if its function is still on the stack. If that has
    /// returned, nothing says who called it, and the stack stays as it was at the interrupt.
    fn remove_skid(&mut self, tracked: &mut TrackedSample, abi: &'static Abi) {
        let (address, space) = (RunAddress(tracked.sample.ip), &*tracked.space);
        let precise = self.frame_at(space, abi, address, Arrival::Stopped);
        let function = function_of(space, precise).map(|start| (precise.instruction.module, start));
        let is_in_it = |frame: &UnwoundFrame| {
            let start = function_of(space, *frame);
            frame.address == address
                || start.is_some_and(|start| Some((frame.instruction.module, start)) == function)
        };
        if let Some(index) = self.frames.iter().take(1 + CALLS_IN_SKID).position(is_in_it) {
            let sp = self.frames[index].sp;
            self.frames.splice(..=index, [UnwoundFrame { sp, ..precise }]);
            tracked.sample.kernel_chain.clear();
            tracked.possible_caller.take_if(|_| index > 0);
        }
    }
}

/// An address and a stack pointer that belong together, if `sp` is as the instruction at `ip` has
/// left it.
fn after_instruction(space: &AddressSpace, abi: &Abi, ip: u64, sp: u64) -> Option<(u64, u64)> {
    let area = space.area(RunAddress(ip))?;
    let image = area.module()?.binary()?.image();
    let code = image.bytes_at(image.link_address(area.file_offset(RunAddress(ip)))?);
    let instruction = Decoder::new(8 * u32::from(abi.word), code, DecoderOptions::NONE).decode();
    match instruction.flow_control() {
        FlowControl::Next => Some((ip.wrapping_add(instruction.len() as u64), sp)),
        FlowControl::Call | FlowControl::IndirectCall => {
            Some((ip, abi.offset(sp, abi.word.into())))
        }
        _ => None,
    }
}

/// Where the frame's function starts, by its unwind table or else by its symbol.
fn function_of(space: &AddressSpace, frame: UnwoundFrame) -> Option<LinkAddress> {
    let (binary, address) = (space.module(frame.address)?.binary()?, frame.instruction.address);
    let by_table = binary.frame_entry(LinkAddress(address)).map(|entry| entry.start());
    by_table.or_else(|| Some(binary.symbol(LinkAddress(address))?.start))
}

fn set_register(sample: &mut Sample, number: u32, value: u64) {
    let index = (sample.register_mask & ((1 << number) - 1)).count_ones() as usize;
    if let Some(register) = sample.registers.get_mut(index) {
        *register = value;
    }
}

/// The words on top of the stack, each with the stack pointer after a return to it.
fn top_words(sample: &Sample, sp: u64, word_bytes: u8) -> Vec<(u64, u64)> {
    let top =
        sample.stack.first().and_then(|it| it.bytes.get(sp.checked_sub(it.address)? as usize..));
    let words = top.unwrap_or_default().chunks_exact(word_bytes.into()).take(WORDS_IN_SKID);
    let value = |word: &[u8]| word.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
    words.zip(1..).map(|(word, count)| (value(word), sp + count * u64::from(word_bytes))).collect()
}
