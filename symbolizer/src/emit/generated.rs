//! Names the code that processes generate, whose names may come early, late, or change.
//!
//! A frame that has no name yet is provisional, and is renamed when one comes. So is a named one
//! that is later than all that a jitdump has told, since its compiler may have reused the address
//! and not yet flushed the record that says so. Such frames are made anew from time to time, so
//! that a late record can rename the samples after it and leave those before.

mod process;

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use perfpipe_formats::named::{Frame, FrameId, ModuleKind};

use self::process::Process;
use super::hints::Runtime;
use super::stream::Stream;
use crate::address::{RunAddress, UnwoundFrame};
use crate::jit::{Function, Lookup, Rewrite, Update};
use crate::space::{AddressSpace, Origin, ProcessKey};

const UNNAMED: &str = "[jit]";
const REMEMBERED_CALLS: usize = 1 << 18;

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
        let has_script_frames = space.interpreter.as_ref().is_some_and(|it| it.has_script_frames);
        if std::mem::replace(&mut process.has_script_frames, has_script_frames) != has_script_frames
        {
            process.ids.clear();
        }
        if let Some(&(id, _)) = process.ids.get(&address).filter(|(_, until)| time_ns < *until) {
            return Ok(id);
        }
        let (found, until_ns) = process.functions.get(address, time_ns);
        let (frame, provisional) = match found {
            Lookup::Named(function) => (
                process.named(stream, address, function)?,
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

fn unnamed(stream: &mut Stream<'_, '_>, address: u64, space: &AddressSpace) -> io::Result<Frame> {
    let module = stream.virtual_module(UNNAMED, ModuleKind::Jit)?;
    let name = match space.area(RunAddress(address)).map(|area| &area.origin) {
        Some(Origin::File(name)) => &format!("[{name}]"),
        Some(Origin::Unknown | Origin::Replaces(_)) | None => UNNAMED,
    };
    Ok(Frame { unnamed: true, ..stream.plain_frame(module, address, address, name)? })
}
