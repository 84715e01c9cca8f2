//! The middle stage: unwinds a chunk's samples, and looks up the names of addresses that are new.
//!
//! What a worker makes of a chunk does not depend on the chunks that it has seen before.

use std::sync::Arc;
use std::thread;

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{Mode, Sample};
use perfpipe_formats::{Arch, CallGraph, Header};
use rustc_hash::FxHashSet;

use crate::address::LinkAddress;
use crate::binary::Accessed;
use crate::chunk::{Chunk, Entry, Taken};
use crate::module::{Module, Naming};
use crate::sites::Sites;
use crate::unwind::{Abi, Found, Place, Walk};

/// The kernel's default, for recordings that do not state theirs.
const CHAIN_LIMIT: usize = 127;
/// How many modules' debug info one worker loads at once.
const PARALLEL_LOADS: usize = 4;

pub(crate) struct Worker {
    inline: bool,
    sites: Sites,
    frames: Vec<Found>,
    skipped: Vec<(u64, u32)>,
    /// The modules in which this worker has looked up a name.
    warm: FxHashSet<u32>,
}

impl Worker {
    pub(crate) fn new(inline: bool) -> Self {
        let (frames, skipped, warm) = Default::default();
        Self { inline, sites: Sites::new(), frames, skipped, warm }
    }

    pub(crate) fn process(&mut self, chunk: &mut Chunk) {
        let arch = chunk.header.architecture();
        for entry in &mut chunk.entries {
            let Entry::Sample(taken) = entry else { continue };
            self.frames.clear();
            taken.end = self.unwind(taken, &chunk.header, arch);
            if chunk.header.events[taken.sample.event as usize].estimates_data_address {
                taken.estimate = self.estimate_access(taken).map(Box::new);
            }
            taken.frames = chunk.frames.len()..chunk.frames.len() + self.frames.len();
            chunk.frames.extend_from_slice(&self.frames);
            taken.sample.stack = Vec::new();
        }
        self.name_new_addresses(chunk);
    }

    fn unwind(&mut self, taken: &mut Taken, header: &Header, arch: Option<Arch>) -> StackEnd {
        let sample = &*taken.sample;
        let event = &header.events[sample.event as usize];
        if sample.mode() == Mode::Guest {
            return StackEnd::NotRecorded;
        }
        let known_abi = Abi::of_sample(arch, sample);
        // A chain needs no registers, so any architecture's can be followed.
        let abi = known_abi.unwrap_or(Abi::FOR_CHAINS);
        let mut walk = Walk {
            code: &mut self.sites.within(&taken.space, abi),
            sample,
            abi,
            probed_calls: &taken.probed_calls,
            address_mask: address_mask(header, arch),
            frames: &mut self.frames,
            skipped: &mut self.skipped,
        };
        let has_registers = known_abi.and_then(|abi| abi.sampled_pc(sample)).is_some();
        let limit = if event.chain_limit == 0 { CHAIN_LIMIT } else { event.chain_limit as usize };
        let Some(pc) = user_pc(sample, known_abi) else {
            let is_wanted = event.call_graph() != CallGraph::None;
            return if is_wanted { StackEnd::Root } else { StackEnd::NotRecorded };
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
        taken.possible_caller =
            walk.possible_caller().filter(|_| event.call_graph() != CallGraph::Lbr);
        end
    }

    fn estimate_access(&self, taken: &Taken) -> Option<Accessed> {
        let leaf = self.frames.first().filter(|_| taken.sample.mode() == Mode::User)?;
        let module = taken.space.module(leaf.address)?;
        let (binary, ip) = (module.binary()?, LinkAddress(leaf.place.address));
        let symbol_start = || binary.symbol(ip).map(|symbol| symbol.start);
        let start = module.function_start(binary, ip).or_else(symbol_start)?;
        let bias = leaf.address.0.wrapping_sub(ip.0);
        binary.data_access(ip, start, &|number| taken.sample.register(number), bias)
    }

    /// The first lookup in a module reads its debug info, so those run side by side.
    fn name_new_addresses(&mut self, chunk: &mut Chunk) {
        let mut unnamed = std::mem::take(&mut self.sites.unnamed);
        unnamed.sort_unstable_by_key(|(module, address)| (module.serial, *address));
        let (cold, warm): (Vec<_>, Vec<_>) = unnamed
            .chunk_by(|(a, _), (b, _)| a.serial == b.serial)
            .partition(|batch| self.warm.insert(batch[0].0.serial));
        let inline = self.inline;
        for batches in cold.chunks(PARALLEL_LOADS) {
            thread::scope(|scope| {
                let start = |batch| {
                    let builder = thread::Builder::new().name("psym-load".to_owned());
                    builder.spawn_scoped(scope, move || name(batch, inline).collect::<Vec<_>>())
                };
                // The last stage looks up whatever a thread that cannot start leaves out.
                let threads: Vec<_> = batches[1..].iter().flat_map(|batch| start(batch)).collect();
                chunk.names.extend(name(batches[0], inline));
                chunk.names.extend(threads.into_iter().flat_map(|it| it.join()).flatten());
            });
        }
        chunk.names.extend(warm.into_iter().flat_map(|batch| name(batch, inline)));
    }
}

fn name(batch: &[(Arc<Module>, u64)], inline: bool) -> impl Iterator<Item = (Place, Naming)> {
    batch.iter().map(move |&(ref module, address)| {
        (Place { module: module.serial, address }, module.naming(LinkAddress(address), inline))
    })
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
