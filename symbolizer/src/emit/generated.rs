//! Names the code that processes generate, whose names may come early, late, or change.
//!
//! A frame that has no name yet is provisional, and is renamed when one comes. So is a named one
//! that is later than all that a jitdump has told, since its compiler may have reused the address
//! and not yet flushed the record that says so. Such frames are made anew from time to time, so
//! that a late record can rename the samples after it and leave those before.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::rc::Rc;

use perfpipe_formats::named::{Frame, FrameId, ModuleKind};

use rustc_hash::FxHashSet;

use super::hints::Runtime;
use super::stream::Stream;
use crate::address::{RunAddress, UnwoundFrame};
use crate::jit::{Function, FunctionTable, Lookup, Rewrite, Rewrites, Update};
use crate::space::{AddressSpace, Origin, ProcessKey};

const UNNAMED: &str = "[jit]";
/// Frames are made anew after this long at first, and then after this share of the time for which
/// the jitdump has been silent.
const SHORTEST_SPELL_NS: u64 = 10_000_000;
const SPELLS_PER_SILENCE: u64 = 32;
const REMEMBERED_CALLS: usize = 1 << 18;

#[derive(Default)]
struct Process {
    functions: Rc<FunctionTable>,
    /// The function of the perf map's last line, if that has no end yet.
    partial: Option<Range<u64>>,
    rewrites: Rewrites,
    /// Those loaded after the latest sample, in order of time.
    coming: VecDeque<Function>,
    latest_sample_ns: u64,
    known_until_ns: Option<u64>,
    spell_ends_ns: u64,
    /// The frame of each address, and the time until which samples get it.
    ids: BTreeMap<u64, (FrameId, u64)>,
    /// The provisional frames, by address and the time of their first sample.
    waiting: BTreeMap<(u64, u64), FrameId>,
    /// The calls seen to lead to generated code, each with the call that led to its own function.
    calls: FxHashSet<(RunAddress, RunAddress)>,
    runtime: Runtime,
}

#[derive(Default)]
pub(super) struct Generated {
    processes: BTreeMap<ProcessKey, Process>,
}

impl Generated {
    pub(super) fn runtime(&mut self, process: ProcessKey) -> &mut Runtime {
        &mut self.processes.entry(process).or_default().runtime
    }

    /// Notes the calls into generated code in a stack whose innermost frame is first.
    pub(super) fn note_calls(&mut self, process: ProcessKey, frames: &[UnwoundFrame]) {
        let calls = &mut self.processes.entry(process).or_default().calls;
        if calls.len() > REMEMBERED_CALLS {
            calls.clear();
        }
        let into_generated = frames.windows(3).filter(|it| it[0].is_generated());
        calls.extend(into_generated.map(|it| (it[1].address, it[2].address)));
    }

    /// Whether `candidate`, a return address on top of the stack, is that of the innermost of
    /// `frames`. It is if that function is at its first instruction, or if the candidate is known
    /// to stand just inside the next frame. A stale address is one of the function's own calls, or
    /// belongs to a function that was called from somewhere else.
    pub(super) fn is_caller(
        &self,
        process: ProcessKey,
        candidate: UnwoundFrame,
        frames: &[UnwoundFrame],
    ) -> bool {
        let (Some(process), [leaf, next, ..]) = (self.processes.get(&process), frames) else {
            return false;
        };
        process.calls.contains(&(candidate.address, next.address))
            || process.functions.latest(leaf.address.0).is_some_and(|it| it.start == leaf.address.0)
    }

    /// Whether the outermost of `frames` is in code that its runtime puts at the base of a stack.
    pub(super) fn is_root(&self, process: ProcessKey, frames: &[UnwoundFrame]) -> bool {
        let outermost = frames.last().filter(|frame| frame.is_generated());
        let function =
            outermost.and_then(|it| self.processes.get(&process)?.functions.latest(it.address.0));
        function.is_some_and(Function::is_root)
    }

    pub(super) fn frame(
        &mut self,
        stream: &mut Stream<'_, '_>,
        space: &AddressSpace,
        address: u64,
        time_ns: u64,
    ) -> io::Result<FrameId> {
        let process = self.processes.entry(space.process()).or_default();
        process.advance(time_ns);
        if let Some(&(id, _)) = process.ids.get(&address).filter(|(_, until)| time_ns < *until) {
            return Ok(id);
        }
        let (found, until_ns) = process.functions.get(address, time_ns);
        let (frame, provisional) = match found {
            Lookup::Named(function) => (
                named(stream, address, function)?,
                process.known_until_ns.is_some_and(|ns| ns < time_ns),
            ),
            Lookup::Contested => (unnamed(stream, address, space)?, false),
            Lookup::Unknown => (unnamed(stream, address, space)?, true),
        };
        let id = stream.writer.frame(Frame { provisional, ..frame })?;
        if provisional {
            process.waiting.insert((address, time_ns), id);
        }
        process.ids.insert(address, (id, until_ns.min(process.rewrites.next_ns(address, time_ns))));
        Ok(id)
    }

    pub(super) fn learn(
        &mut self,
        stream: &mut Stream<'_, '_>,
        process: ProcessKey,
        mut update: Update,
    ) -> io::Result<()> {
        let process = self.processes.entry(process).or_default();
        process.runtime.has_names = true;
        if let Some(trouble) = update.trouble {
            process.runtime.trouble.get_or_insert(trouble);
        }
        // The rest of a line's name may still come, so it is no rival of the whole line.
        let partial = update.functions.pop_if(|_| update.ends_in_mid_line);
        if let Some(range) = process.partial.take() {
            Rc::make_mut(&mut process.functions).remove(&range);
        }
        let mut untimed = Vec::new();
        for function in update.functions {
            match function.since_ns {
                Some(since_ns) if since_ns > process.latest_sample_ns => {
                    process.coming.push_back(function);
                    continue;
                }
                Some(since_ns) => process.rename_since(stream, &function, since_ns)?,
                None => untimed.push(function.start..function.end),
            }
            process.install(function, update.written_by_ns);
        }
        for range in untimed {
            let settled = process.rename_from_map(stream, range)?;
            settled.iter().for_each(|key| _ = process.waiting.remove(key));
        }
        if let Some(function) = partial.filter(|it| process.functions.latest(it.start).is_none()) {
            let range = function.start..function.end;
            process.install(function, update.written_by_ns);
            process.rename_from_map(stream, range.clone())?;
            process.partial = Some(range);
        }
        if update.known_until_ns > process.known_until_ns {
            (process.known_until_ns, process.spell_ends_ns) = (update.known_until_ns, 0);
        }
        Ok(())
    }

    /// Keeps a perf map's names from the samples on the other side of a change of code.
    pub(super) fn rewrite(&mut self, process: ProcessKey, rewrite: &Rewrite) {
        let process = self.processes.entry(process).or_default();
        process.rewrites.add(rewrite);
        for (_, (_, until_ns)) in process.ids.range_mut(rewrite.range()) {
            *until_ns = rewrite.read_ns.min(*until_ns);
        }
        for range in process.functions.replaced_by(rewrite) {
            Rc::make_mut(&mut process.functions).retire(&range, rewrite);
            process.ids.extract_if(range, |_, _| true).for_each(drop);
        }
    }

    pub(super) fn inherit(&mut self, parent: ProcessKey, child: ProcessKey) {
        if let Some(parent) = self.processes.get(&parent).filter(|it| it.runtime.has_names) {
            let functions = Rc::clone(&parent.functions);
            let child = self.processes.entry(child).or_default();
            (child.functions, child.runtime.has_names) = (functions, true);
        }
    }

    pub(super) fn retire(
        &mut self,
        stream: &mut Stream<'_, '_>,
        process: ProcessKey,
    ) -> io::Result<()> {
        let Some(process) = self.processes.remove(&process) else { return Ok(()) };
        let has_unlisted_code = process.known_until_ns.is_none() && !process.waiting.is_empty();
        let advice = process.runtime.advice(has_unlisted_code);
        advice.map_or(Ok(()), |advice| stream.warn(advice))
    }

    pub(super) fn retire_all(&mut self, stream: &mut Stream<'_, '_>) -> io::Result<()> {
        while let Some(&process) = self.processes.keys().next() {
            self.retire(stream, process)?;
        }
        Ok(())
    }

    pub(super) fn awaits_names(&self) -> bool {
        self.processes.values().any(|it| it.runtime.awaits_names() && !it.waiting.is_empty())
    }

    pub(super) fn forget_definitions(&mut self) {
        for process in self.processes.values_mut() {
            process.ids.clear();
            process.waiting.clear();
        }
    }
}

impl Process {
    fn advance(&mut self, time_ns: u64) {
        self.latest_sample_ns = self.latest_sample_ns.max(time_ns);
        while let Some(function) = self.coming.pop_front_if(|it| it.since_ns <= Some(time_ns)) {
            self.install(function, 0);
        }
        let silence_ns = self.known_until_ns.map_or(0, |ns| time_ns.saturating_sub(ns));
        if silence_ns > 0 && time_ns >= self.spell_ends_ns {
            self.ids.clear();
            let spell_ns = SHORTEST_SPELL_NS.max(silence_ns / SPELLS_PER_SILENCE);
            self.spell_ends_ns = time_ns.saturating_add(spell_ns);
        }
    }

    fn install(&mut self, function: Function, written_by_ns: u64) {
        let changed = Rc::make_mut(&mut self.functions).insert(function, written_by_ns);
        self.ids.extract_if(changed, |_, _| true).for_each(drop);
    }

    /// Names the waiting frames whose samples came after a jitdump's `function`.
    fn rename_since(
        &self,
        stream: &mut Stream<'_, '_>,
        function: &Function,
        since_ns: u64,
    ) -> io::Result<()> {
        let waiting = self.waiting.range((function.start, 0)..(function.end, 0));
        for (&(address, _), &id) in waiting.filter(|((_, time_ns), _)| since_ns <= *time_ns) {
            let frame = named(stream, address, function)?;
            stream.writer.rename(id, Frame { provisional: true, ..frame })?;
        }
        Ok(())
    }

    /// Names the waiting frames in `range` that the perf map can vouch for. Returns all of them,
    /// since any later line is about code that has taken their place.
    fn rename_from_map(
        &self,
        stream: &mut Stream<'_, '_>,
        range: Range<u64>,
    ) -> io::Result<Vec<(u64, u64)>> {
        let mut settled = Vec::new();
        for (&(address, time_ns), &id) in self.waiting.range((range.start, 0)..(range.end, 0)) {
            match self.functions.get(address, time_ns).0 {
                Lookup::Named(function) if function.since_ns.is_some() => continue,
                Lookup::Named(function)
                    if !self.rewrites.has_replaced(
                        function.start..function.end,
                        address,
                        time_ns,
                    ) =>
                {
                    let frame = named(stream, address, function)?;
                    stream.writer.rename(id, Frame { provisional: true, ..frame })?;
                }
                Lookup::Named(_) | Lookup::Contested | Lookup::Unknown => {}
            }
            settled.push((address, time_ns));
        }
        Ok(settled)
    }
}

fn unnamed(stream: &mut Stream<'_, '_>, address: u64, space: &AddressSpace) -> io::Result<Frame> {
    let module = stream.virtual_module(UNNAMED, ModuleKind::Jit)?;
    let name = match space.area(RunAddress(address)).map(|area| &area.origin) {
        Some(Origin::File(name)) => &format!("[{name}]"),
        Some(Origin::Unknown | Origin::Replaces(_)) | None => UNNAMED,
    };
    Ok(Frame { unnamed: true, ..stream.plain_frame(module, address, address, name)? })
}

fn named(stream: &mut Stream<'_, '_>, address: u64, function: &Function) -> io::Result<Frame> {
    let module = stream.virtual_module(UNNAMED, ModuleKind::Jit)?;
    let mut frame = stream.plain_frame(module, address, function.start, &function.name)?;
    if let Some(line) = function.line(address) {
        frame.locations[0].file = stream.writer.string(&line.file)?;
        frame.locations[0].line = line.number;
    }
    Ok(frame)
}
