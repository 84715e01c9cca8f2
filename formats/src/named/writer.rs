//! Writes a named stream, defining each string, module, stack and thread once.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::definitions::{Rename, Stacks};
use super::ledger::{Accountant, Ledger};
use super::{
    Frame, FrameId, Item, Module, ModuleId, Sample, StackId, StringId, Switch, Tables, Thread,
    ThreadId, kind,
};
use crate::framing::UnitWriter;
use crate::limits::NAME_BYTES;
use crate::{End, Header, Lost, Notice, Throttle, Total};

#[derive(Default)]
struct Index {
    strings: FxHashMap<Box<str>, StringId>,
    modules: FxHashMap<Module, ModuleId>,
    threads: FxHashMap<Thread, ThreadId>,
    /// Only the first stack that each record defines. The others follow their parents.
    stacks: FxHashMap<(StackId, FrameId), StackId>,
}

/// Writes a named stream and keeps its ledger. It refuses whatever a reader would.
pub struct Writer<W> {
    units: UnitWriter<W>,
    tables: Tables,
    index: Index,
    accountant: Accountant,
    stacks: Stacks,
}

impl<W: Write> Writer<W> {
    /// Starts a stream, and flushes its header.
    pub fn new(output: W, header: &Header) -> io::Result<Self> {
        let tables = Tables::new(header.clone());
        let mut accountant = Accountant::default();
        accountant.enter(Item::Start, &tables);
        let units = UnitWriter::new(output, b'N', header)?;
        Ok(Self { units, tables, index: Index::default(), accountant, stacks: Stacks::default() })
    }

    /// Everything defined since the last reset.
    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// The number of `text`, which is shortened if it is over the limit for names.
    pub fn string(&mut self, text: &str) -> io::Result<StringId> {
        let text = &text[..text.floor_char_boundary(NAME_BYTES)];
        if text.is_empty() {
            return Ok(0);
        }
        if let Some(&id) = self.index.strings.get(text) {
            return Ok(id);
        }
        let id = self.tables.define_string(text)?;
        let text = text.to_owned();
        self.units.write(kind::STRING, &text)?;
        self.index.strings.insert(text.into(), id);
        Ok(id)
    }

    /// The number of `module`.
    pub fn module(&mut self, module: &Module) -> io::Result<ModuleId> {
        if let Some(&id) = self.index.modules.get(module) {
            return Ok(id);
        }
        let id = self.tables.define_module(module.clone())?;
        self.index.modules.insert(module.clone(), id);
        self.units.write(kind::MODULE, module).map(|()| id)
    }

    /// The number of `thread`.
    pub fn thread(&mut self, thread: Thread) -> io::Result<ThreadId> {
        if let Some(&id) = self.index.threads.get(&thread) {
            return Ok(id);
        }
        let id = self.tables.define_thread(thread)?;
        self.index.threads.insert(thread, id);
        self.units.write(kind::THREAD, &thread).map(|()| id)
    }

    /// Defines a new frame. The caller remembers its number, by a key cheaper than its contents.
    pub fn frame(&mut self, frame: Frame) -> io::Result<FrameId> {
        let id = self.tables.define_frame(frame)?;
        self.units.write(kind::FRAME, self.tables.frame(id)).map(|()| id)
    }

    /// Replaces a provisional frame, in the samples already written too.
    pub fn rename(&mut self, id: FrameId, frame: Frame) -> io::Result<()> {
        let rename = Rename { id, frame };
        self.tables.rename(rename.clone())?;
        self.units.write(kind::RENAME, &rename)
    }

    /// The number of the stack that is `parent` (0 for none) followed by `frames`, outermost first.
    pub fn stack(&mut self, mut parent: StackId, mut frames: &[FrameId]) -> io::Result<StackId> {
        while let Some(known) = frames.first().and_then(|&frame| self.child(parent, frame)) {
            parent = known;
            frames = &frames[1..];
        }
        let Some(&outermost) = frames.first() else { return Ok(parent) };
        self.stacks.parent = parent;
        self.stacks.frames.clear();
        self.stacks.frames.extend_from_slice(frames);
        let first = self.tables.stack_count() as StackId;
        self.tables.define_stacks(&self.stacks)?;
        self.index.stacks.insert((parent, outermost), first);
        self.units.write(kind::STACK, &self.stacks)?;
        Ok(self.tables.stack_count() as StackId - 1)
    }

    fn child(&self, parent: StackId, frame: FrameId) -> Option<StackId> {
        let next = parent.wrapping_add(1);
        let follows = (next as usize) < self.tables.stack_count()
            && (self.tables.parent(next), self.tables.leaf(next)) == (parent, frame);
        if follows { Some(next) } else { self.index.stacks.get(&(parent, frame)).copied() }
    }

    /// Adds a sample.
    pub fn sample(&mut self, sample: &Sample) -> io::Result<()> {
        self.tables.check_sample(sample)?;
        self.accountant.enter(Item::Sample(sample), &self.tables);
        self.units.write(kind::SAMPLE, sample)
    }

    /// Adds a context switch.
    pub fn switch(&mut self, switch: &Switch) -> io::Result<()> {
        self.tables.check_thread(switch.thread)?;
        self.accountant.enter(Item::Switch(switch), &self.tables);
        self.units.write(kind::SWITCH, switch)
    }

    /// Accounts for dropped records.
    pub fn lost(&mut self, lost: &Lost) -> io::Result<()> {
        self.tables.check_event(lost.event)?;
        self.accountant.enter(Item::Lost(lost), &self.tables);
        self.units.write(kind::LOST, lost)
    }

    /// Accounts for a throttled event.
    pub fn throttle(&mut self, throttle: &Throttle) -> io::Result<()> {
        self.tables.check_event(throttle.event)?;
        self.accountant.enter(Item::Throttle(throttle), &self.tables);
        self.units.write(kind::THROTTLE, throttle)
    }

    /// Adds an event's final count.
    pub fn total(&mut self, total: &Total) -> io::Result<()> {
        self.tables.check_event(total.event)?;
        self.accountant.enter(Item::Total(total), &self.tables);
        self.units.write(kind::TOTAL, total)
    }

    /// Adds a line for whoever reads the profile.
    pub fn notice(&mut self, notice: &Notice) -> io::Result<()> {
        self.accountant.enter(Item::Notice(notice), &self.tables);
        self.units.write(kind::NOTICE, notice)
    }

    /// Drops all definitions, here and in the reader. Every number given out so far is void.
    pub fn reset(&mut self) -> io::Result<()> {
        self.accountant.enter(Item::Forget, &self.tables);
        self.tables.reset();
        self.index = Index::default();
        self.units.write(kind::RESET, &())
    }

    /// Hands everything written so far to the output.
    pub fn flush(&mut self) -> io::Result<()> {
        self.units.flush()
    }

    /// Ends the stream, and returns the flushed output and the stream's ledger.
    pub fn finish(mut self, end: &End) -> io::Result<(W, Ledger)> {
        self.accountant.enter(Item::Forget, &self.tables);
        self.accountant.enter(Item::End(end), &self.tables);
        Ok((self.units.finish(end)?, self.accountant.ledger))
    }
}
