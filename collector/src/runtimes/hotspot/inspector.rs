//! Finds what a stack copy refers to in HotSpot, and describes it.

use std::ops::Range;
use std::time::UNIX_EPOCH;

use perfpipe_formats::Arch;
use perfpipe_formats::raw::{Sample, VmBytecodes, VmCode, VmLocation, VmSite};
use rustc_hash::FxHashMap;

use super::blobs::{Blob, Body, Compiled};
use super::compressed::Stream;
use super::layout::Layout;
use super::methods::{self, Method};
use super::pauses::Pauses;
use super::positions::Positions;
use crate::Clock;
use crate::runtimes::runtime::IsGenerated;
use crate::runtimes::vm::{self, Hints, Inspector, MOST_INLINED, Memory, Reference};

/// An interpreted frame's slots, in words below its return address.
const CALLER_SP_SLOT: usize = 2;
const METHOD_SLOT: usize = 4;
/// Only local variables or operands lie between a return address and the caller's stack pointer.
const MOST_LOCAL_BYTES: u64 = 1 << 19;
const MOST_GAP_BYTES: u64 = 1 << 16;
const MOST_STUBS: usize = 4096;

pub(super) struct HotSpot<M> {
    memory: M,
    layout: Layout,
    arch: Arch,
    /// The kernel's numbers of the instruction pointer, of the register that passes a method to the
    /// interpreter, and of those that may hold a return address.
    registers: (u32, u32, &'static [u32]),
    /// The address of `StubCodeDesc::_list`, which only a symbol table has.
    stub_list: Option<u64>,
    /// The methods that have been read in this round.
    methods: FxHashMap<u64, Option<VmBytecodes>>,
    pauses: Pauses,
    clock: Clock,
    /// What to add to a sample's time to get the time since 1970.
    wall_offset_ns: u64,
    /// The time of the current sample.
    sample_ns: u64,
}

impl<M: Memory> HotSpot<M> {
    pub(super) fn new(
        memory: M,
        layout: Layout,
        arch: Arch,
        stub_list: Option<u64>,
        clock: Clock,
    ) -> Self {
        let registers: (_, _, &[u32]) =
            if arch == Arch::Aarch64 { (32, 12, &[30]) } else { (8, 1, &[0, 3, 21]) };
        let (methods, pauses, wall_offset_ns, sample_ns) = Default::default();
        Self {
            memory,
            layout,
            arch,
            registers,
            stub_list,
            methods,
            pauses,
            clock,
            wall_offset_ns,
            sample_ns,
        }
    }

    fn locate(&mut self, method: u64, offset: Option<u32>) -> Option<VmLocation> {
        let Self { memory, layout, methods, .. } = self;
        let read = || Method::read(memory, layout, method)?.describe(memory, layout);
        methods::locate(methods.entry(method).or_insert_with(read).as_ref()?, offset)
    }

    /// A scope has four numbers: its caller's scope, its method's index from 1, its bytecode from 1,
    /// and where its local variables are described.
    fn scope(&self, compiled: &Compiled, scope: u32) -> Option<[u32; 4]> {
        let bytes = self.memory.block(compiled.scopes.checked_add(scope.into())?, 20, 20)?;
        let mut stream = Stream::new(&bytes.0, self.layout.version);
        Some([stream.unsigned()?, stream.unsigned()?, stream.unsigned()?, stream.unsigned()?])
    }

    /// The instructions around `offset` that have one scope or none, and that scope.
    fn scope_at(
        &self,
        start: u64,
        compiled: &Compiled,
        offset: u32,
    ) -> Option<(Range<u32>, Option<u32>)> {
        let read = |range: Range<u32>| {
            let (address, length) = (start + u64::from(range.start), range.len() as u64);
            Some(self.memory.block(address, length, MOST_GAP_BYTES)?.0)
        };
        let Compiled { positions, length, prologue_bytes, .. } = compiled;
        let method = Positions { arch: self.arch, positions, length: *length, read };
        let gap = method.gap(offset);
        let gap =
            Some(gap.start.max(*prologue_bytes)..gap.end).filter(|it| it.contains(&offset))?;
        // `DebugNonSafepoints` adds positions without variables, which describe what precedes them.
        let lacks_variables = |&it: &u32| self.scope(compiled, it).is_none_or(|it| it[3] == 0);
        Some(match method.scope_after(offset).filter(lacks_variables) {
            Some(scope) => (gap, Some(scope)),
            None => method.next_to_run(gap, offset),
        })
    }

    fn scope_site(&mut self, start: u64, compiled: &Compiled, offset: u32) -> Option<VmSite> {
        let (range, scope) = self.scope_at(start, compiled, offset)?;
        let (start, length) = (start + u64::from(range.start), range.end - range.start);
        let site = VmSite { start, length, ..VmSite::default() };
        let Some(mut scope) = scope else { return Some(site) };
        let (mut locations, mut outermost) = (Vec::new(), None);
        while scope != 0 && locations.len() < MOST_INLINED {
            let [caller, index, bytecode, _] = self.scope(compiled, scope)?;
            let method =
                self.memory.word(compiled.metadata, 8 * u64::from(index.checked_sub(1)?))?;
            locations.push(self.locate(method, bytecode.checked_sub(1))?);
            (scope, outermost) = (caller, Some(method));
        }
        locations.reverse();
        (outermost == Some(compiled.method)).then_some(VmSite { locations, ..site })
    }

    /// The routine that holds `address`, in a blob of many.
    fn stub_site(&self, address: u64) -> Option<VmSite> {
        let mut next = self.memory.word(self.stub_list?, 0)?;
        for _ in 0..MOST_STUBS {
            // A `StubCodeDesc` starts with the next one, a group, a name, a start and an end.
            let fields = self.memory.block(next, 40, 40)?;
            let range: Range<u64> = fields.field(24, 8)?..fields.field(32, 8)?;
            if range.contains(&address) {
                let name = self.memory.c_string(fields.field(16, 8)?)?;
                return Some(VmSite {
                    pid: 0,
                    start: range.start,
                    length: (range.end - range.start).try_into().ok()?,
                    locations: vec![VmLocation { name, ..VmLocation::default() }],
                });
            }
            next = fields.field(0, 8)?;
        }
        None
    }
}

impl<M: Memory> Inspector for HotSpot<M> {
    type Code = Blob;
    type Function = Method;
    const SENDS_CODE: bool = true;

    fn scan(&mut self, sample: &Sample, _: IsGenerated<'_>, found: &mut Vec<Reference>) {
        self.sample_ns = sample.time_ns;
        let cache = &self.layout.code_cache;
        let returning = |pc: u64| Reference::Code(pc.wrapping_sub(1), Hints::default());
        let (pc, method, links) = self.registers;
        let pc = sample.register(pc).unwrap_or(sample.ip);
        // The threads that compile and collect have pointers to code too, but run none.
        let mut runs_java = cache.contains(&pc) || sample.stack_full;
        for region in &sample.stack {
            let (start, words) = vm::words(region);
            let word = |index: usize| u64::from_le_bytes(words[index]);
            for index in 0..words.len() {
                let value = word(index) & vm::ADDRESS_BITS;
                if !cache.contains(&value) {
                    continue;
                }
                runs_java |= value == self.layout.call_stub_return;
                found.push(returning(value));
                let slot = start.wrapping_add(8 * index as u64);
                if index >= METHOD_SLOT
                    && word(index - CALLER_SP_SLOT).abs_diff(slot) < MOST_LOCAL_BYTES
                {
                    found.push(Reference::Bytecodes(word(index - METHOD_SLOT), Hints::default()));
                }
            }
        }
        let chain = sample.user_chain.iter().skip(1).map(|pc| pc & vm::ADDRESS_BITS);
        let mut chain = chain.filter(|pc| cache.contains(pc)).peekable();
        if !runs_java && chain.peek().is_none() {
            return found.clear();
        }
        let links = links.iter().filter_map(|&it| Some(sample.register(it)? & vm::ADDRESS_BITS));
        found.extend(chain.chain(links.filter(|pc| cache.contains(pc))).map(returning));
        if cache.contains(&pc) {
            found.push(Reference::Code(pc, Hints::default()));
            let method = sample.register(method).filter(|_| self.layout.interpreter.contains(&pc));
            found.extend(method.map(|it| Reference::Bytecodes(it, Hints::default())));
        }
    }

    fn code_at(&mut self, address: u64, _: Hints) -> Option<(VmCode, Blob)> {
        let (mut code, blob) = Blob::at(&self.memory, &self.layout, address)?;
        if let Body::Method(compiled) = &blob.body {
            // Its address may have been another method's earlier in the round.
            self.methods.remove(&compiled.method);
            code.function = Some(self.locate(compiled.method, None)?);
        }
        // The blob may have been freed while it was read.
        blob.is_there(&self.memory, &self.layout, address).then_some((code, blob))
    }

    fn still_has_code(&mut self, blob: &Blob, address: u64) -> bool {
        blob.is_there(&self.memory, &self.layout, address)
    }

    fn site(&mut self, blob: &Blob, address: u64) -> Option<VmSite> {
        match &blob.body {
            Body::Method(it) => self.scope_site(blob.start, it, (address - blob.start) as u32),
            Body::Stub(..) if blob.has_routines => self.stub_site(address),
            Body::Stub(..) => None,
        }
    }

    fn function_at(&mut self, address: u64, _: Hints) -> Option<(VmBytecodes, Method)> {
        let method = Method::read(&self.memory, &self.layout, address)?;
        Some((method.describe(&self.memory, &self.layout)?, method))
    }

    fn still_has_function(&mut self, method: &Method) -> bool {
        Method::read(&self.memory, &self.layout, method.address).as_ref() == Some(method)
    }

    /// A class that is loaded again can get all its old addresses, after another has had them.
    fn belies_function(&mut self, _: &Method, _: Hints, checked_ns: u64) -> bool {
        self.pauses.may_have_unloaded_twice(&self.memory, checked_ns)
            && self.may_have_freed_since(self.sample_ns)
    }

    fn start_round(&mut self, now_ns: u64) {
        self.methods.clear();
        let wall_ns = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        // In this order, a delay between the two clocks makes samples seem older, and so doubted.
        self.wall_offset_ns = wall_ns.wrapping_sub(self.clock.now_ns());
        if !self.pauses.is_complete() {
            self.pauses = Pauses::find(&self.memory, self.layout.counters).unwrap_or_default();
        }
        self.pauses.watch(&self.memory, now_ns, self.clock);
    }

    fn may_have_freed_since(&self, sample_ns: u64) -> bool {
        self.pauses.latest_ns(&self.memory) >= Some(sample_ns.wrapping_add(self.wall_offset_ns))
            && self.pauses.matter_since(&self.memory, sample_ns)
    }

    fn has_ended_calmly(&self, checked_ns: u64) -> bool {
        self.pauses.calm.covers(checked_ns, self.sample_ns)
            && self
                .layout
                .heaps
                .first()
                .is_some_and(|it| self.memory.word(it.range.start, 0).is_none())
    }
}
