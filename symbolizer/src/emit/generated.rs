//! Names the code that processes generate, whose names may come early, late, or change.
//!
//! A frame that has no name yet is provisional, and is renamed when one comes. So is a named one
//! that is later than all that a jitdump has told, since its compiler may have reused the address
//! and not yet flushed the record that says so. Such frames are made anew from time to time, so
//! that a late record can rename the samples after it and leave those before.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::rc::Rc;

use perfpipe_formats::named::{Frame, FrameId, ModuleKind};

use rustc_hash::FxHashSet;

use super::hints::Runtime;
use super::ranges::Ranges;
use super::stream::Stream;
use crate::address::{RunAddress, UnwoundFrame};
use crate::jit::{Function, Update};
use crate::space::ProcessKey;

const UNNAMED: &str = "[jit]";
/// Frames are made anew after this long at first, and then after this share of the time for which
/// the jitdump has been silent.
const SHORTEST_SPELL_NS: u64 = 10_000_000;
const SPELLS_PER_SILENCE: u64 = 32;
const REMEMBERED_CALLS: usize = 1 << 18;

#[derive(Default)]
struct Process {
    functions: Rc<Ranges<Function>>,
    /// Those loaded after the latest sample, in order of time.
    coming: VecDeque<Function>,
    latest_sample_ns: u64,
    known_until_ns: Option<u64>,
    spell_ends_ns: u64,
    ids: BTreeMap<u64, FrameId>,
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
            || process
                .functions
                .get(leaf.address.0)
                .is_some_and(|(start, _)| start == leaf.address.0)
    }

    /// Whether the outermost of `frames` is in code that its runtime puts at the base of a stack.
    pub(super) fn is_root(&self, process: ProcessKey, frames: &[UnwoundFrame]) -> bool {
        let outermost = frames.last().filter(|frame| frame.is_generated());
        let function =
            outermost.and_then(|it| self.processes.get(&process)?.functions.get(it.address.0));
        function.is_some_and(|(_, function)| function.is_root())
    }

    pub(super) fn frame(
        &mut self,
        stream: &mut Stream<'_, '_>,
        process: ProcessKey,
        address: u64,
        time_ns: u64,
    ) -> io::Result<FrameId> {
        let process = self.processes.entry(process).or_default();
        process.advance(time_ns);
        if let Some(&id) = process.ids.get(&address) {
            return Ok(id);
        }
        let function = process.functions.get(address).map(|(_, function)| function);
        let provisional =
            function.is_none() || process.known_until_ns.is_some_and(|ns| ns < time_ns);
        let frame = describe(stream, address, function)?;
        let id = stream.writer.frame(Frame { provisional, ..frame })?;
        if provisional {
            process.waiting.insert((address, time_ns), id);
        }
        process.ids.insert(address, id);
        Ok(id)
    }

    pub(super) fn learn(
        &mut self,
        stream: &mut Stream<'_, '_>,
        process: ProcessKey,
        update: Update,
    ) -> io::Result<()> {
        let process = self.processes.entry(process).or_default();
        process.runtime.has_names = true;
        if let Some(trouble) = update.trouble {
            process.runtime.trouble.get_or_insert(trouble);
        }
        let mut named_late = Vec::new();
        let whole = update.functions.len() - usize::from(update.ends_in_mid_line);
        for (index, function) in update.functions.into_iter().enumerate() {
            let is_final = function.since_ns.is_none() && index < whole;
            if function.since_ns.is_some_and(|since_ns| since_ns > process.latest_sample_ns) {
                process.coming.push_back(function);
                continue;
            }
            let waiting = process.waiting.range((function.start, 0)..(function.end, 0));
            for (&(address, time_ns), &id) in waiting {
                if function.since_ns.is_none_or(|since_ns| since_ns <= time_ns) {
                    let frame = describe(stream, address, Some(&function))?;
                    stream.writer.rename(id, Frame { provisional: true, ..frame })?;
                    named_late.extend(is_final.then_some((address, time_ns)));
                }
            }
            process.install(function);
        }
        // In a perf map, the first name after a sample is the nearest in time. Later lines are
        // about code that has taken its place.
        for key in named_late {
            process.waiting.remove(&key);
        }
        if update.known_until_ns > process.known_until_ns {
            (process.known_until_ns, process.spell_ends_ns) = (update.known_until_ns, 0);
        }
        Ok(())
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
        let advice = self.processes.remove(&process).and_then(|process| process.runtime.advice());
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
            self.install(function);
        }
        let silence_ns = self.known_until_ns.map_or(0, |ns| time_ns.saturating_sub(ns));
        if silence_ns > 0 && time_ns >= self.spell_ends_ns {
            self.ids.clear();
            let spell_ns = SHORTEST_SPELL_NS.max(silence_ns / SPELLS_PER_SILENCE);
            self.spell_ends_ns = time_ns.saturating_add(spell_ns);
        }
    }

    fn install(&mut self, function: Function) {
        let range = function.start..function.end;
        let functions = Rc::make_mut(&mut self.functions);
        let changed = functions.clear(range.clone());
        functions.insert(range, function);
        self.ids.extract_if(changed, |_, _| true).for_each(drop);
    }
}

fn describe(
    stream: &mut Stream<'_, '_>,
    address: u64,
    function: Option<&Function>,
) -> io::Result<Frame> {
    let module = stream.virtual_module(UNNAMED, ModuleKind::Jit)?;
    let Some(function) = function else {
        return Ok(Frame {
            unnamed: true,
            ..stream.plain_frame(module, address, address, UNNAMED)?
        });
    };
    let mut frame = stream.plain_frame(module, address, function.start, &function.name)?;
    if let Some(line) = function.line(address) {
        frame.locations[0].file = stream.writer.string(&line.file)?;
        frame.locations[0].line = line.number;
    }
    Ok(frame)
}
