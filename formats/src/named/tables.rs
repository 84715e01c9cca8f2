//! The definitions in force at one point of a named stream.

use std::sync::atomic::{AtomicU64, Ordering};

use super::definitions::{Rename, Stacks};
use super::{
    Frame, FrameId, Location, Module, ModuleId, ModuleKind, Sample, StackId, StringId, Thread,
    ThreadId,
};
use crate::framing::Damage;
use crate::limits::{INLINE_DEPTH, NAME_BYTES, STACK_DEPTH};
use crate::{Event, Header};

#[derive(Clone, Copy, Default)]
struct Node {
    parent: StackId,
    frame: FrameId,
    depth: u32,
}

/// The header, and everything defined since the last reset.
///
/// A reader checks every number that it hands out, so looking one up cannot fail; a number from
/// elsewhere may panic. The number 0 gives an empty value.
pub struct Tables {
    header: Header,
    generation: u64,
    text: String,
    /// String `n` is `text[bounds[n]..bounds[n + 1]]`.
    bounds: Vec<usize>,
    modules: Vec<Module>,
    frames: Vec<Frame>,
    nodes: Vec<Node>,
    threads: Vec<Thread>,
}

impl Tables {
    pub(super) fn new(header: Header) -> Self {
        static GENERATIONS: AtomicU64 = AtomicU64::new(1);
        Self {
            header,
            generation: GENERATIONS.fetch_add(1, Ordering::Relaxed),
            text: String::new(),
            bounds: vec![0, 0],
            modules: vec![Module::default()],
            frames: vec![Frame { locations: vec![Location::default()], ..Frame::default() }],
            nodes: vec![Node::default()],
            threads: vec![Thread::default()],
        }
    }

    pub(super) fn reset(&mut self) {
        *self = Self::new(std::mem::take(&mut self.header));
    }

    /// A number above 0 that changes whenever the definitions are dropped, and that no other tables
    /// have. Whatever is cached by a definition's number is valid only within one generation.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The stream's header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The event with this index.
    pub fn event(&self, index: u32) -> &Event {
        &self.header.events[index as usize]
    }

    /// A string as it was recorded: see [`crate::text::printable`].
    pub fn string(&self, id: StringId) -> &str {
        &self.text[self.bounds[id as usize]..self.bounds[id as usize + 1]]
    }

    /// A module.
    pub fn module(&self, id: ModuleId) -> &Module {
        &self.modules[id as usize]
    }

    /// A module's name; `[unknown]` for 0.
    pub fn module_name(&self, id: ModuleId) -> &str {
        if id == 0 { "[unknown]" } else { self.string(self.module(id).name) }
    }

    /// A frame.
    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id as usize]
    }

    /// What kind of code a frame is in.
    pub fn frame_kind(&self, id: FrameId) -> ModuleKind {
        self.module(self.frame(id).module).kind()
    }

    /// A thread.
    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.threads[id as usize]
    }

    /// A stack's innermost frame; 0 for the empty stack.
    #[inline]
    pub fn leaf(&self, stack: StackId) -> FrameId {
        self.nodes[stack as usize].frame
    }

    /// A stack without its innermost frame. Its number is always lower.
    #[inline]
    pub fn parent(&self, stack: StackId) -> StackId {
        self.nodes[stack as usize].parent
    }

    /// How many frames a stack has.
    pub fn depth(&self, stack: StackId) -> usize {
        self.nodes[stack as usize].depth as usize
    }

    /// A stack's frames, innermost first.
    pub fn frames(&self, mut stack: StackId) -> impl Iterator<Item = FrameId> {
        std::iter::from_fn(move || {
            let node = (stack != 0).then(|| self.nodes[stack as usize])?;
            stack = node.parent;
            Some(node.frame)
        })
    }

    /// One more than the highest stack number, for arrays indexed by it.
    #[inline]
    pub fn stack_count(&self) -> usize {
        self.nodes.len()
    }

    /// One more than the highest frame number.
    #[inline]
    pub fn frame_count(&self) -> usize {
        self.frames.len()
    }

    /// Roughly how much memory the definitions take.
    pub fn bytes(&self) -> usize {
        self.text.len()
            + size_of_val(&self.bounds[..])
            + size_of_val(&self.modules[..])
            + 2 * size_of_val(&self.frames[..])
            + size_of_val(&self.nodes[..])
            + size_of_val(&self.threads[..])
    }

    pub(super) fn define_string(&mut self, text: &str) -> Result<StringId, Damage> {
        require(text.len() <= NAME_BYTES, "a name is over the length limit")?;
        self.text.push_str(text);
        Ok(push(&mut self.bounds, self.text.len())? - 1)
    }

    pub(super) fn define_module(&mut self, module: Module) -> Result<ModuleId, Damage> {
        require(self.has_string(module.name), UNDEFINED)?;
        push(&mut self.modules, module)
    }

    pub(super) fn define_frame(&mut self, frame: Frame) -> Result<FrameId, Damage> {
        self.check_frame(&frame)?;
        push(&mut self.frames, frame)
    }

    pub(super) fn rename(&mut self, Rename { id, frame }: Rename) -> Result<(), Damage> {
        self.check_frame(&frame)?;
        let old = self.frames.get_mut(id as usize).filter(|old| old.provisional);
        *old.ok_or_else(|| Damage::new("a frame that is not provisional is renamed"))? = frame;
        Ok(())
    }

    pub(super) fn define_stacks(&mut self, stacks: &Stacks) -> Result<(), Damage> {
        let mut parent = stacks.parent;
        require(has(&self.nodes, parent), UNDEFINED)?;
        let depth = self.depth(parent) + stacks.frames.len();
        require(depth <= STACK_DEPTH, "a stack is over the depth limit")?;
        for &frame in &stacks.frames {
            require(frame != 0 && has(&self.frames, frame), UNDEFINED)?;
            let depth = self.nodes[parent as usize].depth + 1;
            parent = push(&mut self.nodes, Node { parent, frame, depth })?;
        }
        Ok(())
    }

    pub(super) fn define_thread(&mut self, thread: Thread) -> Result<ThreadId, Damage> {
        let strings = [thread.name, thread.process_name, thread.arguments, thread.cgroup];
        require(strings.into_iter().all(|id| self.has_string(id)), UNDEFINED)?;
        push(&mut self.threads, thread)
    }

    pub(super) fn check_sample(&self, sample: &Sample) -> Result<(), Damage> {
        self.check_event(sample.event)?;
        self.check_thread(sample.thread)?;
        let branches = sample.branches.iter().all(|b| has(&self.frames, b.from.max(b.to)));
        let data = sample.data.is_none_or(|data| {
            self.has_string(data.variable)
                && has(&self.modules, data.module)
                && has(&self.frames, data.instruction)
        });
        let waker = sample.waker.is_none_or(|it| {
            self.has_string(it.name) && has(&self.threads, it.thread) && has(&self.nodes, it.stack)
        });
        let wait = waker && self.has_string(sample.object);
        require(has(&self.nodes, sample.stack) && branches && data && wait, UNDEFINED)
    }

    pub(super) fn check_event(&self, event: u32) -> Result<(), Damage> {
        require(has(&self.header.events, event), "a record names an event that the header lacks")
    }

    pub(super) fn check_thread(&self, thread: ThreadId) -> Result<(), Damage> {
        require(has(&self.threads, thread), UNDEFINED)
    }

    fn check_frame(&self, frame: &Frame) -> Result<(), Damage> {
        let count = frame.locations.len();
        require((1..=INLINE_DEPTH).contains(&count), "a frame has no function, or too many")?;
        let named = frame.locations.iter().all(|at| self.has_string(at.function.max(at.file)));
        require(named && has(&self.modules, frame.module), UNDEFINED)
    }

    fn has_string(&self, id: StringId) -> bool {
        has(&self.bounds[1..], id)
    }
}

const UNDEFINED: &str = "a record refers to something that is not defined";

fn has<T>(table: &[T], id: u32) -> bool {
    (id as usize) < table.len()
}

fn require(condition: bool, cause: &str) -> Result<(), Damage> {
    if condition { Ok(()) } else { Err(Damage::new(cause)) }
}

fn push<T>(table: &mut Vec<T>, entry: T) -> Result<u32, Damage> {
    let id = u32::try_from(table.len()).ok().filter(|_| table.try_reserve(1).is_ok());
    let id = id.ok_or_else(|| Damage::new("the definitions do not fit in memory"))?;
    table.push(entry);
    Ok(id)
}
