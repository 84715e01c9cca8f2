//! The names that one process has given its generated code, and the frames that wait for one.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::rc::Rc;

use perfpipe_formats::named::{Frame, FrameId, ModuleKind};
use rustc_hash::FxHashSet;

use super::UNNAMED;
use crate::address::RunAddress;
use crate::emit::hints::Runtime;
use crate::emit::stream::Stream;
use crate::jit::{Function, FunctionTable, Lookup, Rewrites};

const STUB: &str = "[stub]";

/// Frames are made anew after this long at first, and then after this share of the time for which
/// the jitdump has been silent.
const SHORTEST_SPELL_NS: u64 = 10_000_000;
const SPELLS_PER_SILENCE: u64 = 32;

#[derive(Default)]
pub(super) struct Process {
    pub(super) functions: Rc<FunctionTable>,
    /// The function of the perf map's last line, if that has no end yet.
    pub(super) partial: Option<Range<u64>>,
    pub(super) rewrites: Rewrites,
    /// Those loaded after the latest sample, in order of time.
    pub(super) coming: VecDeque<Function>,
    pub(super) latest_sample_ns: u64,
    pub(super) known_until_ns: Option<u64>,
    pub(super) spell_ends_ns: u64,
    /// The frame of each address, and the time until which samples get it.
    pub(super) ids: BTreeMap<u64, (FrameId, u64)>,
    /// The provisional frames, by address and the time of their first sample.
    pub(super) waiting: BTreeMap<(u64, u64), FrameId>,
    /// The calls seen to lead to generated code, each with the call that led to its own function.
    pub(super) calls: FxHashSet<(RunAddress, RunAddress)>,
    pub(super) runtime: Runtime,
    pub(super) has_script_frames: bool,
}

impl Process {
    pub(super) fn advance(&mut self, time_ns: u64) {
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

    pub(super) fn install(&mut self, function: Function, written_by_ns: u64) {
        let changed = Rc::make_mut(&mut self.functions).insert(function, written_by_ns);
        self.ids.extract_if(changed, |_, _| true).for_each(drop);
    }

    /// Names the waiting frames whose samples came after a jitdump's `function`.
    pub(super) fn rename_since(
        &self,
        stream: &mut Stream<'_, '_>,
        function: &Function,
        since_ns: u64,
    ) -> io::Result<()> {
        let waiting = self.waiting.range((function.start, 0)..(function.end, 0));
        for (&(address, _), &id) in waiting.filter(|((_, time_ns), _)| since_ns <= *time_ns) {
            let frame = self.named(stream, address, function)?;
            stream.writer.rename(id, Frame { provisional: true, ..frame })?;
        }
        Ok(())
    }

    /// Names the waiting frames in `range` that the perf map can vouch for. Returns all of them,
    /// since any later line is about code that has taken their place.
    pub(super) fn rename_from_map(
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
                    let frame = self.named(stream, address, function)?;
                    stream.writer.rename(id, Frame { provisional: true, ..frame })?;
                }
                Lookup::Named(_) | Lookup::Contested | Lookup::Unknown => {}
            }
            settled.push((address, time_ns));
        }
        Ok(settled)
    }

    pub(super) fn named(
        &self,
        stream: &mut Stream<'_, '_>,
        address: u64,
        function: &Function,
    ) -> io::Result<Frame> {
        let module = stream.virtual_module(UNNAMED, ModuleKind::Jit)?;
        // A stub runs before and after its script frame exists. Under the function's name it would
        // be a second box for it, and filters would find the function where it is not shown.
        if self.has_script_frames && function.is_stub() {
            let frame = stream.plain_frame(module, address, function.start, STUB)?;
            return Ok(Frame { interpreter: true, ..frame });
        }
        let mut frame = stream.plain_frame(module, address, function.start, &function.name)?;
        if let Some(line) = function.line(address) {
            frame.locations[0].file = stream.writer.string(&line.file)?;
            frame.locations[0].line = line.number;
        }
        Ok(frame)
    }
}
