//! The edited tables: copies of the recorded definitions, made when they are first needed.

use std::io::{self, Sink};

use perfpipe_formats::named::{
    Frame, FrameId, Location, Module, ModuleId, StackId, StringId, Tables, Thread, ThreadId, Writer,
};
use rustc_hash::FxHashMap;

use super::rules::Call;
use crate::numbering::slot;
use crate::short_name::ShortName;

/// Each method takes numbers of the `recorded` tables, and gives numbers of the edited ones.
pub(super) struct Copies {
    /// Only its tables are used.
    writer: Writer<Sink>,
    shortens_names: bool,
    /// By recorded number; 0 until there is a copy.
    functions: Vec<StringId>,
    modules: Vec<ModuleId>,
    threads: Vec<ThreadId>,
    frames: Vec<FrameId>,
    /// Frames that keep only some of their locations.
    parts: FxHashMap<(FrameId, Vec<u16>), FrameId>,
}

impl Copies {
    pub(super) fn new(recorded: &Tables, shortens_names: bool) -> io::Result<Self> {
        let writer = Writer::new(io::sink(), recorded.header())?;
        let (functions, modules, threads, frames, parts) = Default::default();
        Ok(Self { writer, shortens_names, functions, modules, threads, frames, parts })
    }

    pub(super) fn tables(&self) -> &Tables {
        self.writer.tables()
    }

    pub(super) fn string(&mut self, id: StringId, recorded: &Tables) -> io::Result<StringId> {
        self.writer.string(recorded.string(id))
    }

    /// A function's name as it is to be shown.
    pub(super) fn function(&mut self, id: StringId, recorded: &Tables) -> io::Result<StringId> {
        let copy = slot(&mut self.functions, id);
        if *copy == 0 {
            let name = recorded.string(id);
            let short = self.shortens_names.then(|| ShortName::of(name));
            *copy = self.writer.string(short.as_ref().map_or(name, ShortName::as_str))?;
        }
        Ok(*copy)
    }

    pub(super) fn module(&mut self, id: ModuleId, recorded: &Tables) -> io::Result<ModuleId> {
        if id != 0 && *slot(&mut self.modules, id) == 0 {
            let module = recorded.module(id);
            let module = Module { name: self.string(module.name, recorded)?, ..module.clone() };
            self.modules[id as usize] = self.writer.module(&module)?;
        }
        Ok(*slot(&mut self.modules, id))
    }

    pub(super) fn thread(&mut self, id: ThreadId, recorded: &Tables) -> io::Result<ThreadId> {
        if id != 0 && *slot(&mut self.threads, id) == 0 {
            let &Thread { pid, tid, name, process_name, arguments, cgroup } = recorded.thread(id);
            let thread = Thread {
                pid,
                tid,
                name: self.string(name, recorded)?,
                process_name: self.string(process_name, recorded)?,
                arguments: self.string(arguments, recorded)?,
                cgroup: self.string(cgroup, recorded)?,
            };
            self.threads[id as usize] = self.writer.thread(thread)?;
        }
        Ok(*slot(&mut self.threads, id))
    }

    /// A frame with all its locations.
    pub(super) fn frame(&mut self, id: FrameId, recorded: &Tables) -> io::Result<FrameId> {
        if id != 0 && *slot(&mut self.frames, id) == 0 {
            let all = 0..recorded.frame(id).locations.len() as u16;
            self.frames[id as usize] = self.define_frame(id, all, recorded)?;
        }
        Ok(*slot(&mut self.frames, id))
    }

    /// The stack of `calls`, which are outermost first.
    pub(super) fn stack(&mut self, calls: &[Call], recorded: &Tables) -> io::Result<StackId> {
        let frames = calls.chunk_by(|a, b| a.frame == b.frame && a.location < b.location);
        let frames = frames.map(|calls| self.frame_of(calls, recorded));
        let frames = frames.collect::<io::Result<Vec<_>>>()?;
        self.extend(0, &frames)
    }

    /// The stack `parent` followed by `frames`. Both are of the edited tables.
    pub(super) fn extend(&mut self, parent: StackId, frames: &[FrameId]) -> io::Result<StackId> {
        self.writer.stack(parent, frames)
    }

    /// The frame of `calls`, which are all at one address.
    pub(super) fn frame_of(&mut self, calls: &[Call], recorded: &Tables) -> io::Result<FrameId> {
        let id = calls[0].frame;
        if calls.len() == recorded.frame(id).locations.len() {
            return self.frame(id, recorded);
        }
        let key = (id, calls.iter().map(|call| call.location).collect::<Vec<_>>());
        if let Some(&copy) = self.parts.get(&key) {
            return Ok(copy);
        }
        let copy = self.define_frame(id, key.1.iter().copied(), recorded)?;
        self.parts.insert(key, copy);
        Ok(copy)
    }

    fn define_frame(
        &mut self,
        id: FrameId,
        kept: impl Iterator<Item = u16>,
        recorded: &Tables,
    ) -> io::Result<FrameId> {
        let frame = recorded.frame(id);
        let locations = kept.map(|index| {
            let mut location: Location = frame.locations[usize::from(index)];
            location.function = self.function(location.function, recorded)?;
            location.file = self.string(location.file, recorded)?;
            Ok(location)
        });
        let locations = locations.collect::<io::Result<_>>()?;
        let module = self.module(frame.module, recorded)?;
        self.writer.frame(Frame { module, locations, ..*frame })
    }
}
