//! Reads JavaScript functions, and finds the one that some bytecodes belong to.
//!
//! Bytecodes do not point to their function. A frame's closure does, but closures are young objects,
//! which the garbage collector may have moved by the time that they are read. So a closure, like any
//! other hint, only proposes a function, which is accepted if it has those very bytecodes.
//!
//! A function that has been freed can stay intact, and then seems to have whatever takes the place
//! of its bytecodes or its code. So a frame's word counts for more than what is remembered.

use std::sync::Arc;

use perfpipe_formats::raw::{VmBytecodes, VmLocation};
use rustc_hash::FxHashMap;

use super::heap::{Heap, small};
use super::layout::Layout;
use super::positions::positions;
use super::scripts::{self, Script, Scripts};
use crate::runtimes::vm::{Hints, Memory};

const ANONYMOUS: &str = "<anonymous>";
/// The first field of a `SharedFunctionInfo`, of `InterpreterData` and of a `FeedbackCell`.
const FIRST_FIELD: u64 = 8;
const FEEDBACK_SHARED: u64 = 24;
/// From this many variables on, a scope keeps their names in one table.
const MOST_NAMED_VARIABLES: u64 = 75;
const MOST_OWNERS: usize = 1 << 17;
/// Searching scripts for bytecodes reads one function after another: this many in a round, on
/// average, and this many at most.
const SEARCHED_IN_A_ROUND: usize = 200;
const MOST_SEARCHED: usize = 50_000;
/// After this many, some 15 ms of reading, a round starts no other search. Its later samples would
/// be read so late that their code might be gone.
const ENOUGH_FOR_A_ROUND: usize = 4000;

/// A `SharedFunctionInfo`, with what tells it from another that gets its address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub(super) address: u64,
    script_id: u64,
    number: u64,
}

impl Identity {
    /// Either may have been moved.
    pub(super) fn is_same_function(self, other: Self) -> bool {
        (self.script_id, self.number) == (other.script_id, other.number)
    }
}

pub(super) struct Function {
    name: String,
    /// The position of its first character.
    start: u32,
    script: Arc<Script>,
}

impl Function {
    /// With no `position`, the function's first line.
    pub(super) fn locate(&self, position: Option<u32>) -> VmLocation {
        let line = self.script.line(position.unwrap_or(self.start));
        VmLocation { name: self.name.clone(), file: self.script.file.clone(), line }
    }
}

pub(super) struct Functions<M> {
    pub(super) heap: Heap<M>,
    pub(super) layout: Arc<Layout>,
    scripts: Scripts,
    /// The function that was last seen to have some bytecodes.
    owners: FxHashMap<u64, u64>,
    /// How many functions may still be read in a search.
    search_budget: usize,
    /// That number at the start of the round.
    round_budget: usize,
    /// The function of an object counts only if the sampled frame bears it out.
    pub(super) needs_proof: bool,
}

impl<M: Memory> Functions<M> {
    pub(super) fn new(memory: M, layout: Arc<Layout>) -> Self {
        let (scripts, owners) = Default::default();
        Self {
            heap: Heap::new(memory),
            layout,
            scripts,
            owners,
            search_budget: MOST_SEARCHED,
            round_budget: MOST_SEARCHED,
            needs_proof: false,
        }
    }

    pub(super) fn start_round(&mut self) {
        self.search_budget = MOST_SEARCHED.min(self.search_budget + SEARCHED_IN_A_ROUND);
        self.round_budget = self.search_budget;
    }

    /// The bytecodes that `data`, a field of a function or of its baseline code, leads to.
    pub(super) fn bytecodes_in(&mut self, mut data: u64) -> Option<u64> {
        for _ in 0..3 {
            let Layout { types, version, .. } = &*self.layout;
            data = match self.heap.type_of(data)? {
                kind if kind == types.bytecodes => return Some(data),
                kind if kind == types.code => self.heap.field(data, version.code_data)?,
                kind if kind == types.interpreter_data => self.heap.field(data, FIRST_FIELD)?,
                _ => return None,
            };
        }
        None
    }

    pub(super) fn bytecodes_of(&mut self, shared: u64) -> Option<u64> {
        let fields = self.heap.fields(shared, FIRST_FIELD + 8)?;
        self.heap.type_by(fields.field(0, 8)?).filter(|&kind| kind == self.layout.types.shared)?;
        self.bytecodes_in(fields.field(FIRST_FIELD, 8)?)
    }

    /// The function that has `bytecodes`.
    pub(super) fn owner(&mut self, bytecodes: u64, hints: Hints) -> Option<Identity> {
        if self.owners.len() > MOST_OWNERS {
            self.owners.clear();
        }
        let remembered = self.owners.get(&bytecodes).copied().filter(|_| !self.needs_proof);
        let shared = (self.proposed_owner(bytecodes, hints))
            .or_else(|| remembered.filter(|&it| self.bytecodes_of(it) == Some(bytecodes)))
            .or_else(|| if self.needs_proof { None } else { self.search(bytecodes) })?;
        self.owners.insert(bytecodes, shared);
        self.identity(shared)
    }

    /// The function that one of `hints` proposes, if it has `bytecodes`.
    pub(super) fn proposed_owner(&mut self, bytecodes: u64, hints: Hints) -> Option<u64> {
        let mut hints = hints.into_iter().filter(|&hint| hint != 0);
        hints.find_map(|it| {
            self.proposed_by(it).filter(|&it| self.bytecodes_of(it) == Some(bytecodes))
        })
    }

    /// Whether the frame with `hints` can be taken to run the function `shared`.
    pub(super) fn is_borne_out(&mut self, shared: u64, hints: Hints) -> bool {
        !self.needs_proof || hints.into_iter().any(|hint| self.proposed_by(hint) == Some(shared))
    }

    /// `hint` may be a feedback vector, its cell, or a closure. One that has moved is mostly intact.
    fn proposed_by(&mut self, hint: u64) -> Option<u64> {
        let vector = self.layout.types.feedback_vector;
        let in_cell = self.heap.field(hint, FIRST_FIELD)?;
        match [hint, in_cell].into_iter().find_map(|it| self.heap.typed(it, vector)) {
            Some(vector) => self.heap.field(vector, FEEDBACK_SHARED),
            None => self.heap.field(hint, self.layout.function_shared),
        }
    }

    /// Looks through the scripts that samples have been in. A script lists its functions in the order
    /// in which they start, and bytecodes say where their function does.
    fn search(&mut self, bytecodes: u64) -> Option<u64> {
        const WEAK: u64 = 2;
        (self.round_budget - self.search_budget < ENOUGH_FOR_A_ROUND).then_some(())?;
        let table = self
            .heap
            .contents(self.heap.field(bytecodes, self.layout.version.bytecode_positions)?, 1)?;
        let start = positions(&table.0).next()?.1.character()?;
        for script in self.scripts.addresses().collect::<Vec<_>>() {
            self.search_budget = self.search_budget.checked_sub(1)?;
            let list = self
                .heap
                .field(script, scripts::FUNCTIONS)
                .and_then(|it| self.heap.contents(it, 8));
            let words =
                list.iter().flat_map(|list| list.0.as_chunks().0).map(|it| u64::from_le_bytes(*it));
            let mut list = &words
                .filter(|it| it & WEAK != 0 && it >> 32 != 0)
                .map(|it| it - WEAK)
                .collect::<Vec<_>>()[..];
            while !list.is_empty() {
                // Only the functions that have been compiled have a scope to say where they start.
                let mut known = None;
                for (index, &shared) in list.iter().enumerate().skip(list.len() / 2) {
                    self.search_budget = self.search_budget.checked_sub(1)?;
                    match self.bytecodes_of(shared) {
                        Some(own) if own == bytecodes => return Some(shared),
                        Some(_) => known = self.scope(shared).map(|scope| (index, scope.start)),
                        None => {}
                    }
                    if known.is_some() {
                        break;
                    }
                }
                list = match known {
                    Some((index, other)) if other <= start => &list[index + 1..],
                    _ => &list[..list.len() / 2],
                };
            }
        }
        None
    }

    pub(super) fn identity(&mut self, shared: u64) -> Option<Identity> {
        let script = self.script(shared)?;
        let number = self.heap.number(shared, self.layout.shared_flags + 4, 4)?;
        Some(Identity { address: shared, script_id: self.heap.field(script, scripts::ID)?, number })
    }

    /// Under a debugger, the field may hold an object that has the script among its first fields.
    fn script(&mut self, shared: u64) -> Option<u64> {
        let (held, wanted) =
            (self.heap.field(shared, self.layout.shared_script)?, self.layout.types.script);
        let mut inner = (1..6).map(|index| 8 * index);
        (self.heap.typed(held, wanted)).or_else(|| {
            inner.find_map(|offset| self.heap.typed(self.heap.field(held, offset)?, wanted))
        })
    }

    pub(super) fn read(&mut self, shared: u64) -> Option<Function> {
        self.heap.typed(shared, self.layout.types.shared)?;
        let Scope { names, start } = self.scope(shared)?;
        let mut names = names.into_iter().flatten().filter_map(|name| self.heap.name(name));
        let name = names.find(|name| !name.is_empty()).unwrap_or_else(|| ANONYMOUS.to_owned());
        let script = self.script(shared)?;
        Some(Function { name, start, script: self.scripts.get(&mut self.heap, script)? })
    }

    /// A `ScopeInfo` is a series of words, of which its flags say which are present.
    fn scope(&mut self, shared: u64) -> Option<Scope> {
        let scope = self.heap.field(shared, self.layout.shared_scope)?;
        let (heap, is_early) = (&mut self.heap, self.layout.version.has_early_position);
        heap.typed(scope, self.layout.types.scope)?;
        let word = |index: u64| heap.field(scope, 8 * index);
        let flags = if is_early { word(1)? } else { word(1)? >> 32 };
        let variables = u64::try_from(small(word(3)?)?).ok()?;
        let named = if variables < MOST_NAMED_VARIABLES { variables } else { 1 };
        let own = if is_early { 6 } else { 4 } + named + variables + (flags >> 10 & 1);
        let (has_own, has_inferred) = (flags >> 12 & 3 != 0, flags >> 14 & 1 != 0);
        let inferred = own + 2 * u64::from(has_own);
        let start = if is_early { 4 } else { inferred + u64::from(has_inferred) };
        Some(Scope {
            names: [(own, has_own), (inferred, has_inferred)]
                .map(|(index, has)| has.then(|| word(index))?),
            start: small(word(start)?)?.try_into().ok()?,
        })
    }

    /// Each offset in `bytecodes` from which a position in the script holds.
    pub(super) fn characters(&self, bytecodes: u64) -> Vec<(u32, Option<u32>)> {
        let table = self.heap.field(bytecodes, self.layout.version.bytecode_positions);
        let table = table.and_then(|table| self.heap.contents(table, 1)).unwrap_or_default();
        positions(&table.0).map(|(offset, position)| (offset, position.character())).collect()
    }

    pub(super) fn describe(&mut self, bytecodes: u64, owner: Identity) -> Option<VmBytecodes> {
        let function = self.read(owner.address)?;
        let line =
            |character: Option<u32>| function.script.line(character.unwrap_or(function.start));
        let mut lines = vec![[0, line(None)]];
        lines.extend(self.characters(bytecodes).into_iter().map(|(offset, it)| [offset, line(it)]));
        lines.dedup_by_key(|[_, line]| *line);
        Some(VmBytecodes {
            function: Some(function.locate(None)),
            // A frame's position counts from the tagged pointer.
            start: self.layout.bytecodes_header.checked_sub(1)?,
            length: self.heap.length(bytecodes)? as u32,
            lines: lines.into_flattened(),
            ..VmBytecodes::default()
        })
    }
}

struct Scope {
    /// The name that it was given, and the one that V8 has inferred from an assignment.
    names: [Option<u64>; 2],
    start: u32,
}
