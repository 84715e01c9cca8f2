//! Finds what a stack copy refers to in V8, and describes it.

use std::ops::Range;

use perfpipe_formats::Arch;
use perfpipe_formats::raw::{Sample, VmBytecodes, VmCode, VmSite};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Code;
use super::collections::{Collections, Proof};
use super::functions::{Functions, Identity};
use super::heap::{is_pointer, small};
use crate::Clock;
use crate::runtimes::runtime::IsGenerated;
use crate::runtimes::vm::{self, Hints, Inspector, Memory, Reference};

/// The slots of a JavaScript frame, in words below its frame pointer. Only the interpreter has the
/// position. Baseline code has feedback there, and newer versions have more in the next slot.
const CONTEXT: usize = 1;
const CLOSURE: usize = 2;
const ARGUMENT_COUNT: usize = 3;
const BYTECODES: usize = 4;
const POSITION: usize = 5;
const FEEDBACK: usize = 6;
const MOST_ARGUMENTS: u64 = 1 << 20;
/// V8's pages have this many bits.
const PAGE_BITS: u32 = 18;
/// A page whose code is in no object, as WebAssembly's is not, is left alone for this many rounds once
/// it has been seen running so often. A page that is merely empty may get objects at any time.
const RUNS_WITHOUT_OBJECT: u32 = 3;
const ROUNDS_OF_REST: u32 = 100;

/// Past this many threads or doubted objects, they are forgotten.
const MOST_REMEMBERED: usize = 1 << 14;

#[derive(PartialEq, Eq, Hash)]
enum Object {
    Code(Code),
    Bytecodes(u64, Identity),
}

pub(super) struct V8<M> {
    functions: Functions<M>,
    landmark: u64,
    /// The kernel's numbers of the instruction pointer, the frame pointer, and the register that
    /// passes a closure.
    registers: [u32; 3],
    /// How often each page has been seen running without an object.
    foreign_pages: FxHashMap<u64, u32>,
    /// The addresses that have been searched in vain in this round.
    empty: Vec<Range<u64>>,
    rounds: u32,
    clock: Clock,
    /// By thread.
    collections: FxHashMap<u32, Collections>,
    /// The main thread, and those that have been seen running generated code.
    script_threads: FxHashSet<u32>,
    /// The thread and the time of the current sample, and the closures in its frames.
    sample: (u32, u64),
    closures: Vec<u64>,
    pc: u64,
    /// The objects that could not be believed when they were read, each with the end of that round.
    doubted: FxHashMap<Object, u64>,
    newly_doubted: Vec<Object>,
}

impl<M: Memory> V8<M> {
    pub(super) fn new(functions: Functions<M>, landmark: u64, arch: Arch, clock: Clock) -> Self {
        let registers = if arch == Arch::Aarch64 { [32, 29, 1] } else { [8, 6, 5] };
        let (foreign_pages, rounds, collections, sample, closures, doubted) = Default::default();
        Self {
            functions,
            landmark,
            registers,
            foreign_pages,
            empty: Vec::new(),
            pc: 0,
            rounds,
            clock,
            collections,
            script_threads: FxHashSet::default(),
            sample,
            closures,
            doubted,
            newly_doubted: Vec::new(),
        }
    }

    /// The threads whose heaps the current sample may refer to. One that only compiles or collects
    /// has addresses of any heap on its stack, and is sampled too seldom to notice collections.
    fn heap_threads(&self) -> impl Iterator<Item = u32> {
        let own = self.sample.0;
        let others = Some(&self.script_threads).filter(|all| !all.contains(&own));
        others.into_iter().flatten().copied().chain([own])
    }

    /// The collections of [`Self::heap_threads`].
    fn heaps(&self) -> impl Iterator<Item = &Collections> {
        self.heap_threads().filter_map(|tid| self.collections.get(&tid))
    }

    fn look_for_collections(&mut self, tid: u32) {
        let (Functions { heap, layout, .. }, (own, sample_ns)) = (&mut self.functions, self.sample);
        let closures = if tid == own { &self.closures[..] } else { &[] };
        let collections = self.collections.entry(tid).or_default();
        collections.look((heap, &layout.types), closures, (sample_ns, self.clock));
    }

    /// What the current sample needs, in view of the collections up to now.
    fn proof(&mut self) -> Proof {
        for tid in self.heap_threads().collect::<Vec<_>>() {
            self.look_for_collections(tid);
        }
        self.heaps().map(|it| it.proof_for(self.sample.1)).max().unwrap_or_default()
    }

    /// Runs `read`, and gives its result if that can be taken for what the current sample had.
    fn believe<T>(
        &mut self,
        read: impl FnOnce(&mut Functions<M>) -> Option<(Object, T)>,
    ) -> Option<T> {
        let before = self.proof();
        self.functions.needs_proof = before == Proof::Frame;
        let found = read(&mut self.functions);
        self.functions.needs_proof = false;
        let ((object, found), after) = (found?, self.proof());
        if after == before && after != Proof::EarlierRead {
            return Some(found);
        }
        let was_there = self.doubted.get(&object).is_some_and(|&ns| ns < self.sample.1);
        self.newly_doubted.push(object);
        was_there.then_some(found)
    }
}

impl<M: Memory> Inspector for V8<M> {
    type Code = Code;
    type Function = (u64, Identity);

    fn scan(&mut self, sample: &Sample, is_generated: IsGenerated<'_>, found: &mut Vec<Reference>) {
        let [pc, fp, closure] = self.registers.map(|it| sample.register(it).unwrap_or(0));
        let pc = if pc == 0 { sample.ip } else { pc };
        let hints_at = |fp: u64| {
            [CLOSURE, POSITION, FEEDBACK].map(|slot| {
                let word = sample.stack_word(fp.wrapping_sub(8 * slot as u64));
                word.filter(|&word| is_pointer(word)).unwrap_or(0)
            })
        };
        let returning = |pc: u64, hints| Reference::Code(pc.wrapping_sub(1), hints);
        for region in &sample.stack {
            let (start, words) = vm::words(region);
            let word = |index: usize| u64::from_le_bytes(words[index]);
            for index in 0..words.len() {
                let value = word(index) & vm::ADDRESS_BITS;
                if is_generated(value) {
                    // The callee has pushed this frame's pointer, unless it has pushed nothing.
                    let pushed = index.checked_sub(1).map(word);
                    let is_near = |it: &u64| it.wrapping_sub(start) < 8 * words.len() as u64;
                    found.push(returning(value, hints_at(pushed.filter(is_near).unwrap_or(fp))));
                }
                if index >= POSITION
                    && is_pointer(word(index - BYTECODES))
                    && small(word(index - POSITION)).is_some_and(|position| position > 0)
                    && word(index - ARGUMENT_COUNT) < MOST_ARGUMENTS
                    && is_pointer(word(index - CONTEXT))
                {
                    let hints = hints_at(start.wrapping_add(8 * index as u64));
                    found.push(Reference::Bytecodes(word(index - BYTECODES), hints));
                }
            }
        }
        let link = sample.register(30).into_iter();
        let chain = sample.user_chain.iter().skip(1).copied().chain(link);
        let chain = chain.map(|pc| pc & vm::ADDRESS_BITS).filter(|&pc| is_generated(pc));
        found.extend(chain.map(|pc| returning(pc, Hints::default())));
        if is_generated(pc) {
            let [own, first, second] = hints_at(fp);
            let feedback = if first == 0 { second } else { first };
            found.push(Reference::Code(pc, [own, feedback, closure]));
        }
        (self.sample, self.pc) = ((sample.tid, sample.time_ns), pc);
        if sample.tid == sample.pid || is_generated(pc) {
            self.script_threads.insert(sample.tid);
        }
        self.closures.clear();
        let hints =
            found.iter().map(|(Reference::Code(_, it) | Reference::Bytecodes(_, it))| it[0]);
        // The outermost closures are the oldest.
        self.closures.extend(hints.rev().filter(|&closure| closure != 0).take(8));
        if !self.closures.is_empty() {
            self.look_for_collections(sample.tid);
        }
    }

    fn code_at(&mut self, address: u64, hints: Hints) -> Option<(VmCode, Code)> {
        let page = address >> PAGE_BITS;
        if self.foreign_pages.get(&page) >= Some(&RUNS_WITHOUT_OBJECT)
            || self.empty.iter().any(|range| range.contains(&address))
        {
            return None;
        }
        match self.functions.find_code(address) {
            Ok(start) => {
                self.foreign_pages.remove(&page);
                self.believe(|functions| {
                    let found = functions.read_code(start, address, hints)?;
                    Some((Object::Code(found.1), found))
                })
            }
            Err(searched) => {
                self.empty.push(address - searched..address);
                *self.foreign_pages.entry(page).or_default() +=
                    u32::from(address == self.pc && searched >> PAGE_BITS > 0);
                None
            }
        }
    }

    fn still_has_code(&mut self, code: &Code, _: u64) -> bool {
        self.functions.has_code(code)
    }

    fn site(&mut self, code: &Code, address: u64) -> Option<VmSite> {
        self.functions.site(code, address)
    }

    fn function_at(&mut self, address: u64, hints: Hints) -> Option<(VmBytecodes, Self::Function)> {
        self.functions.heap.typed(address, self.functions.layout.types.bytecodes)?;
        self.believe(|functions| {
            let owner = functions.owner(address, hints)?;
            let found = (functions.describe(address, owner)?, (address, owner));
            Some((Object::Bytecodes(address, owner), found))
        })
    }

    fn still_has_function(&mut self, &(bytecodes, owner): &Self::Function) -> bool {
        self.functions.owns(owner, bytecodes)
    }

    fn belies_code(&mut self, code: &Code, hints: Hints, checked_ns: u64) -> bool {
        code.baseline_of().is_some_and(|it| self.belies_function(&it, hints, checked_ns))
    }

    fn belies_function(&mut self, function: &Self::Function, hints: Hints, ns: u64) -> bool {
        let (bytecodes, owner) = *function;
        self.heaps().any(|it| it.proof_for(ns) != Proof::Nothing)
            && self.functions.proposed_owner(bytecodes, hints).is_some_and(|it| it != owner.address)
    }

    fn start_round(&mut self, now_ns: u64) {
        self.empty.clear();
        self.functions.start_round();
        if self.collections.len().max(self.doubted.len()) > MOST_REMEMBERED {
            (self.collections, self.script_threads, self.doubted) = Default::default();
        }
        for object in self.newly_doubted.drain(..) {
            self.doubted.entry(object).or_insert(now_ns);
        }
        self.rounds = (self.rounds + 1) % ROUNDS_OF_REST;
        if self.rounds == 0 {
            self.foreign_pages.clear();
        }
    }

    fn has_ended_calmly(&self, checked_ns: u64) -> bool {
        let heap = &self.functions.heap;
        let sample_ns = self.sample.1;
        self.heaps()
            .all(|it| !it.were_rapid_before(sample_ns) && it.calm.covers(checked_ns, sample_ns))
            && (heap.memory.word(self.landmark, 0).is_none()
                || self.heaps().any(|it| it.has_ended_since(checked_ns, heap)))
    }
}
