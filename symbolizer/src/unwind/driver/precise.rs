//! Unwinds the samples of precise events, whose parts are from two moments.
//!
//! Intel's PEBS and AMD's IBS note the instruction that caused the event, and interrupt the thread a
//! little later. The sample's address, also among its registers, is the precise one. Its chain and
//! its stack memory are from the interrupt. Its other registers are the interrupt's too, except with
//! adaptive PEBS, where they are those that the precise instruction left behind. A sample does not
//! say which, so each reading is tried, and checked against the call that its return address follows.

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use perfpipe_binary::LinkAddress;
use perfpipe_formats::Header;
use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{Mode, Sample};

use super::Unwinder;
use crate::address::{Arrival, RunAddress, UnwoundFrame};
use crate::space::AddressSpace;
use crate::unwind::rules::Abi;
use crate::unwind::sample::TrackedSample;

/// The kernel's numbers of x86's registers.
const STACK_POINTER: u32 = 7;
const INSTRUCTION_POINTER: u32 = 8;

/// How many calls a thread can enter between the event and the interrupt.
const CALLS_IN_SKID: usize = 3;

/// What the call instruction in a stack's second frame says about its first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CallCheck {
    NoCaller,
    /// It calls another function, which is right only after a tail call.
    OtherCallee,
    Unknown,
    Confirmed,
}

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
        let mut walk_from = |this: &mut Self, (pc, sp)| {
            set_register(&mut tracked.sample, INSTRUCTION_POINTER, pc);
            set_register(&mut tracked.sample, STACK_POINTER, sp);
            this.frames.clear();
            this.walk(tracked, header, arch)
        };
        let mut best = ((false, CallCheck::NoCaller), (ip, sp));
        for reading in interrupt.into_iter().chain([(ip, sp)]).chain(afterwards) {
            let end = walk_from(self, reading);
            let is_sound =
                matches!(end, StackEnd::Root | StackEnd::CopyFull | StackEnd::DepthLimit);
            let rank = (is_sound && self.frames.len() > 1, self.check_call(&space, abi));
            if rank == (true, CallCheck::Confirmed) {
                return end;
            } else if rank > best.0 {
                best = (rank, reading);
            }
        }
        walk_from(self, best.1)
    }

    fn check_call(&mut self, space: &AddressSpace, abi: &'static Abi) -> CallCheck {
        let [leaf, caller, ..] = self.frames[..] else { return CallCheck::NoCaller };
        let mut code = self.sites.within(space, abi);
        let callee = code.callee(RunAddress(caller.address.0.wrapping_add(1))).map(|address| {
            UnwoundFrame::at(code.site(address, Arrival::Stopped).instruction, address)
        });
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
        let instruction = self.sites.within(space, abi).site(address, Arrival::Stopped).instruction;
        let precise = UnwoundFrame::at(instruction, address);
        let function = function_of(space, precise).map(|start| (instruction.module, start));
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
