//! Unwinds samples, each in the way that its event was recorded for.
//!
//! What it makes of a sample does not depend on the samples that it has seen before, so any
//! thread's unwinder will do.

mod precise;

use std::sync::Arc;

use perfpipe_binary::{Accessed, LinkAddress};
use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{Mode, Sample};
use perfpipe_formats::{Arch, CallGraph, Header};

use super::cache::SiteCache;
use super::rules::Abi;
use super::sample::TrackedSample;
use super::walk::{USER_DEPTH, Walk};
use crate::address::UnwoundFrame;
use crate::module::Module;
use crate::runtimes::{self, Interleaver};

/// The kernel's default, for recordings that do not state theirs.
const CHAIN_LIMIT: usize = 127;

pub(crate) struct Unwinder {
    sites: SiteCache,
    frames: Vec<UnwoundFrame>,
    skipped: Vec<(u64, u32)>,
    interleaver: Interleaver,
}

impl Unwinder {
    pub(crate) fn new() -> Self {
        let (frames, skipped, interleaver) = Default::default();
        Self { sites: SiteCache::new(), frames, skipped, interleaver }
    }

    /// Adds the sample's frames to `frames`, fills in the rest of `tracked`, and frees its memory.
    pub(crate) fn unwind(
        &mut self,
        tracked: &mut TrackedSample,
        header: &Header,
        frames: &mut Vec<UnwoundFrame>,
    ) {
        self.frames.clear();
        tracked.end = match precise::applies_to(&tracked.sample, header) {
            true => self.walk_precise(tracked, header),
            false => self.walk(tracked, header, header.architecture()),
        };
        if header.events[tracked.sample.event as usize].estimates_data_address {
            tracked.estimate = self.estimate_access(tracked).map(Box::new);
        }
        let TrackedSample { sample, space, end, .. } = tracked;
        *end = self.interleaver.interleave(sample, space, &mut self.frames, *end);
        if let Some(vm) = &mut tracked.vm {
            let sample = (&tracked.sample, header.architecture());
            runtimes::name_frames(vm, sample, &tracked.space, &mut self.frames);
            if self.frames.len() > USER_DEPTH {
                self.frames.truncate(USER_DEPTH);
                tracked.end = StackEnd::DepthLimit;
            }
            tracked.possible_caller = None;
        }
        tracked.frames = frames.len()..frames.len() + self.frames.len();
        frames.extend_from_slice(&self.frames);
        let sample = &mut tracked.sample;
        (sample.stack, sample.user_chain, sample.script) = Default::default();
        // The registers of a thread that waits tell which lock it waits for.
        if header.events[sample.event as usize].kind() != perfpipe_formats::EventKind::OffCpu {
            sample.registers = Vec::new();
        }
    }

    /// The addresses met since the last call whose names no thread has been asked for yet.
    pub(crate) fn new_addresses(&mut self) -> impl Iterator<Item = (Arc<Module>, u64)> {
        self.sites.unnamed.drain(..)
    }

    fn walk(
        &mut self,
        tracked: &mut TrackedSample,
        header: &Header,
        arch: Option<Arch>,
    ) -> StackEnd {
        let sample = &tracked.sample;
        let event = &header.events[sample.event as usize];
        if sample.mode() == Mode::Guest {
            return StackEnd::NotRecorded;
        }
        let known_abi = Abi::of_sample(arch, sample);
        // A chain needs no registers, so any architecture's can be followed.
        let abi = known_abi.unwrap_or(Abi::FOR_CHAINS);
        let mut walk = Walk {
            code: self.sites.within(&tracked.space, abi),
            sample,
            abi,
            probed_calls: &tracked.probed_calls,
            vm: tracked.vm.as_deref(),
            address_mask: address_mask(header, arch),
            frames: &mut self.frames,
            skipped: &mut self.skipped,
        };
        let has_registers = known_abi.and_then(|abi| abi.sampled_pc(sample)).is_some();
        let limit = if event.chain_limit == 0 { CHAIN_LIMIT } else { event.chain_limit as usize };
        let Some(pc) = user_pc(sample, known_abi) else {
            return match event.call_graph() {
                CallGraph::None => StackEnd::NotRecorded,
                _ if sample.user_chain_lost => StackEnd::NoRegisters,
                _ => StackEnd::Root,
            };
        };
        let end = match event.call_graph() {
            CallGraph::None => {
                if sample.mode() == Mode::User {
                    walk.push_stopped(pc);
                }
                StackEnd::NotRecorded
            }
            CallGraph::Lbr => walk.along_branches(pc),
            CallGraph::KernelCopy | CallGraph::BpfCopy if has_registers => walk.through_copy(),
            _ if !sample.user_chain.is_empty() => walk.along_chain(limit),
            _ => {
                walk.push_stopped(pc);
                StackEnd::NoRegisters
            }
        };
        walk.name_regexp();
        tracked.possible_caller =
            walk.possible_caller().filter(|_| event.call_graph() != CallGraph::Lbr);
        end
    }

    fn estimate_access(&self, tracked: &TrackedSample) -> Option<Accessed> {
        let leaf = self.frames.first().filter(|_| tracked.sample.mode() == Mode::User)?;
        let binary = tracked.space.module(leaf.address)?.binary()?;
        let ip = LinkAddress(leaf.instruction.address);
        let symbol_start = || binary.symbol(ip).map(|symbol| symbol.start);
        let start = binary.frame_entry(ip).map(|entry| entry.start()).or_else(symbol_start)?;
        let bias = leaf.address.0.wrapping_sub(ip.0);
        binary.data_access(ip, start, &|number| tracked.sample.register(number), bias)
    }
}

/// Where the thread is in its own code; `None` for a kernel thread.
fn user_pc(sample: &Sample, abi: Option<&Abi>) -> Option<u64> {
    let sampled = abi.and_then(|abi| abi.sampled_pc(sample));
    let own = (sample.mode() == Mode::User).then_some(sample.ip);
    // Threads that the kernel runs on a process's behalf have registers, all zero.
    own.or(sampled).or(sample.user_chain.first().copied()).filter(|&pc| pc != 0 || own.is_some())
}

fn address_mask(header: &Header, arch: Option<Arch>) -> u64 {
    const USUAL_ADDRESS_BITS: u32 = 48;
    match (arch, header.pointer_auth_mask) {
        (Some(Arch::Aarch64), 0) => !(u64::MAX << USUAL_ADDRESS_BITS),
        (_, mask) => !mask,
    }
}
