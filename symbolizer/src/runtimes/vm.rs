//! What the stream has said about the code of one process's virtual machine, HotSpot or V8.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::{
    CodeKind, Record, RuntimeKind, Sample, ScriptFunction, ScriptRelease, VmBytecodes, VmCode,
    VmLocation, VmSite, VmStart,
};
use rustc_hash::FxHashMap;

use crate::address::{ModuleAddress, ModuleKey, RunAddress, UnwoundFrame};

/// Unused functions are looked for once there are this many more than twice those last in use.
const SPARE_FUNCTIONS: usize = 4096;
/// As in the collector.
const MOST_INLINED: usize = 256;

/// Gives the functions of all virtual machines their ids, and keeps the last stage informed.
#[derive(Default)]
pub(crate) struct VmFunctions {
    by_id: FxHashMap<u64, Arc<u64>>,
    in_use: usize,
    /// The definitions and releases that the last stage has yet to get.
    pub(crate) news: Vec<Record>,
}

/// A line of a function. The function's id stays defined for as long as this exists.
#[derive(Clone)]
pub(super) struct Place(Arc<u64>, u32);

impl VmFunctions {
    fn place(&mut self, VmLocation { name, file, line }: VmLocation, is_bare: bool) -> Place {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&name, &file, is_bare));
        let id = hash.max(ScriptFunction::UNREADABLE + 1);
        let shared = self.by_id.entry(id).or_insert_with(|| {
            let function = ScriptFunction { id, name, file, ..ScriptFunction::default() };
            let function = ScriptFunction { is_bare, has_lines_as_positions: true, ..function };
            self.news.push(Record::ScriptFunction(function));
            Arc::new(id)
        });
        Place(Arc::clone(shared), line)
    }

    pub(crate) fn release_unused(&mut self) {
        if self.by_id.len() > 2 * self.in_use + SPARE_FUNCTIONS {
            let unused = self.by_id.extract_if(|_, shared| Arc::strong_count(shared) == 1);
            let ids = unused.map(|(id, _)| id).collect();
            self.news.push(Record::ScriptRelease(ScriptRelease { ids }));
            self.in_use = self.by_id.len();
        }
    }
}

impl Place {
    pub(super) fn frame(&self, address: RunAddress, sp: u64) -> UnwoundFrame {
        script_frame(*self.0, self.1, address, sp)
    }
}

/// The frame of a function that the stream does not describe.
pub(super) fn unnamed_frame(address: RunAddress, sp: u64) -> UnwoundFrame {
    script_frame(ScriptFunction::UNREADABLE, 0, address, sp)
}

fn script_frame(id: u64, line: u32, address: RunAddress, sp: u64) -> UnwoundFrame {
    let instruction = ModuleAddress { module: ModuleKey::Script(line), address: id };
    UnwoundFrame { instruction, address, sp }
}

#[derive(Clone)]
pub(super) struct Code {
    pub(super) record: VmCode,
    function: Place,
    /// By start: the end, and the functions there, outermost first.
    sites: BTreeMap<u64, (u64, Box<[Place]>)>,
}

impl Code {
    /// Adds the frames of the instruction at `address`, innermost first.
    pub(super) fn push(&self, address: RunAddress, sp: u64, frames: &mut Vec<UnwoundFrame>) {
        let site = self.sites.range(..=address.0).next_back().filter(|(_, it)| address.0 < it.0);
        let places = site.map_or(std::slice::from_ref(&self.function), |(_, (_, places))| places);
        frames.extend(places.iter().rev().map(|place| {
            let mut frame = place.frame(address, sp);
            if self.record.kind() != CodeKind::Compiled {
                frame.instruction.module = ModuleKey::Stub { is_hidden: false };
            }
            frame
        }));
    }
}

#[derive(Clone)]
pub(super) struct Bytecodes {
    record: VmBytecodes,
    function: Place,
}

impl Bytecodes {
    /// A native method has none.
    pub(super) fn is_empty(&self) -> bool {
        self.record.length == 0
    }

    /// The offset of the bytecode at which a frame is, if `position` can be one of this function.
    pub(super) fn offset(&self, position: u64) -> Option<u32> {
        let offset = u32::try_from(position.checked_sub(self.record.start)?).ok();
        offset.filter(|&offset| offset < self.record.length)
    }

    /// With no `offset`, the frame is at the function's entry.
    pub(super) fn frame(&self, offset: Option<u32>, address: RunAddress, sp: u64) -> UnwoundFrame {
        let line = offset.map_or(self.function.1, |offset| self.record.line_at(offset));
        script_frame(*self.function.0, line, address, sp)
    }
}

/// One process's virtual machine, as of the latest record.
#[derive(Clone)]
pub(crate) struct Vm {
    pub(super) start: VmStart,
    code: BTreeMap<u64, Code>,
    bytecodes: FxHashMap<u64, Bytecodes>,
    /// The addresses in V8's file that interpreted frames have been seen to return to.
    pub(super) interpreter_returns: Vec<RunAddress>,
}

impl Vm {
    pub(crate) fn new(start: VmStart) -> Self {
        let (code, bytecodes, interpreter_returns) = Default::default();
        Self { start, code, bytecodes, interpreter_returns }
    }

    /// Whether only the virtual machine's own descriptions can unwind a frame at `address`.
    pub(crate) fn unwinds(&self, address: u64) -> bool {
        (self.start.code_start..self.start.code_end).contains(&address)
    }

    /// An address in the file whose code resumes deoptimised frames, if that is how they go on.
    pub(crate) fn resumes_frames_from(&self) -> Option<RunAddress> {
        (self.start.kind() == RuntimeKind::Node).then_some(RunAddress(self.start.address))
    }

    pub(super) fn code(&self, address: RunAddress) -> Option<&Code> {
        let (start, code) = self.code.range(..=address.0).next_back()?;
        (address.0 - start < code.record.length.into()).then_some(code)
    }

    pub(super) fn bytecodes(&self, address: u64) -> Option<&Bytecodes> {
        self.bytecodes.get(&address)
    }

    pub(crate) fn add_code(&mut self, mut record: VmCode, functions: &mut VmFunctions) {
        let first = self.code(RunAddress(record.start)).map_or(record.start, |it| it.record.start);
        let end = record.start.saturating_add(record.length.into());
        self.code.extract_if(first..end.max(first), |_, _| true).for_each(drop);
        let Some(function) = record.function.take().filter(|_| record.kind() != CodeKind::Unknown)
        else {
            return;
        };
        // The bytes would keep their whole batch in memory.
        record.bytes = record.bytes.to_vec().into();
        let function = functions.place(function, self.has_bare_names());
        self.code.insert(record.start, Code { record, function, sites: BTreeMap::new() });
    }

    pub(crate) fn add_site(&mut self, site: VmSite, functions: &mut VmFunctions) {
        let Some(start) = self.code(RunAddress(site.start)).map(|it| it.record.start) else {
            return;
        };
        let is_bare = self.has_bare_names();
        let places: Box<[_]> = site
            .locations
            .into_iter()
            .take(MOST_INLINED)
            .map(|it| functions.place(it, is_bare))
            .collect();
        if let Some(code) = self.code.get_mut(&start).filter(|_| !places.is_empty()) {
            code.sites.insert(site.start, (site.start.saturating_add(site.length.into()), places));
        }
    }

    pub(crate) fn add_bytecodes(&mut self, mut record: VmBytecodes, functions: &mut VmFunctions) {
        self.bytecodes.remove(&record.address);
        if let Some(function) = record.function.take() {
            let function = functions.place(function, self.has_bare_names());
            self.bytecodes.insert(record.address, Bytecodes { record, function });
        }
    }

    /// A Java method's name says where it is.
    fn has_bare_names(&self) -> bool {
        self.start.kind() == RuntimeKind::HotSpot
    }
}

/// The word at `address` in the sample's copy of its stack.
pub(super) fn stack_word(sample: &Sample, address: u64) -> Result<u64, StackEnd> {
    sample.stack_word(address).ok_or_else(|| match sample.stack.last() {
        Some(last) if sample.stack_full && address >= last.address => StackEnd::CopyFull,
        _ => StackEnd::CopyShort,
    })
}
