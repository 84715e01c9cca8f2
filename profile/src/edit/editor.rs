//! Turns recorded samples into edited ones. Each distinct stack is edited once.

use std::io;
use std::ops::Range;

use perfpipe_formats::named::{Frame, FrameId, Sample, StackEnd, StackId, Switch, Tables};

use super::copies::Copies;
use super::rules::{Call, Edits, Rules};
use crate::numbering::slot;

pub(crate) struct Editor {
    rules: Rules,
    shortens_names: bool,
    edited: Option<EditedTables>,
    sample: Sample,
}

/// What the edits have made of one generation of the recorded tables.
struct EditedTables {
    generation: u64,
    copies: Copies,
    /// By recorded frame, where its functions are in `calls`; empty until it is first met.
    frames: Vec<Range<usize>>,
    calls: Vec<Call>,
    stacks: Vec<Option<EditedStack>>,
    /// By recorded frame, under rules that judge each call alone: its copy or 0, and whether that
    /// has lost calls.
    kept_frames: Vec<Option<(FrameId, bool)>>,
    /// The provisional frames as they were when they were met.
    provisional: Vec<(FrameId, Frame)>,
}

#[derive(Clone, Copy, Default)]
struct EditedStack {
    id: StackId,
    has_new_root: bool,
    has_lost_calls: bool,
}

/// A sample after the edits.
pub(crate) struct EditedSample<'a> {
    pub(crate) sample: &'a Sample,
    pub(crate) tables: &'a Tables,
    pub(crate) has_lost_calls: bool,
}

impl Editor {
    pub(crate) fn new(edits: &Edits) -> Self {
        Self {
            rules: Rules::new(edits),
            shortens_names: edits.short_names,
            edited: None,
            sample: Sample::default(),
        }
    }

    /// The edited tables that stand for `recorded`.
    pub(crate) fn tables(&mut self, recorded: &Tables) -> io::Result<&Tables> {
        Ok(EditedTables::of(&mut self.edited, recorded, self.shortens_names)?.copies.tables())
    }

    pub(crate) fn sample(
        &mut self,
        original: &Sample,
        recorded: &Tables,
    ) -> io::Result<EditedSample<'_>> {
        let edited = EditedTables::of(&mut self.edited, recorded, self.shortens_names)?;
        let stack = edited.stack(original.stack, &mut self.rules, recorded)?;
        let waker = original.waker.map(|it| edited.stack(it.stack, &mut self.rules, recorded));
        let (sample, copies) = (&mut self.sample, &mut edited.copies);
        sample.clone_from(original);
        sample.stack = stack.id;
        sample.thread = copies.thread(sample.thread, recorded)?;
        if stack.has_new_root {
            sample.end = StackEnd::Root.into();
        }
        sample.object = copies.string(sample.object, recorded)?;
        if let Some((waker, stack)) = sample.waker.as_mut().zip(waker.transpose()?) {
            waker.stack = stack.id;
            waker.name = copies.string(waker.name, recorded)?;
            waker.thread = copies.thread(waker.thread, recorded)?;
        }
        for branch in &mut sample.branches {
            branch.from = copies.frame(branch.from, recorded)?;
            branch.to = copies.frame(branch.to, recorded)?;
        }
        if let Some(data) = &mut sample.data {
            data.variable = copies.string(data.variable, recorded)?;
            data.module = copies.module(data.module, recorded)?;
            data.instruction = copies.frame(data.instruction, recorded)?;
        }
        Ok(EditedSample { sample, tables: copies.tables(), has_lost_calls: stack.has_lost_calls })
    }

    pub(crate) fn switch(&mut self, switch: &Switch, recorded: &Tables) -> io::Result<Switch> {
        let edited = EditedTables::of(&mut self.edited, recorded, self.shortens_names)?;
        Ok(Switch { thread: edited.copies.thread(switch.thread, recorded)?, ..*switch })
    }

    /// Starts afresh if a frame has got its final name, which only a live scan sees happen.
    pub(crate) fn notice_renames(&mut self, recorded: &Tables) {
        self.edited.take_if(|edited| {
            edited.generation != recorded.generation()
                || edited.provisional.iter().any(|(id, frame)| recorded.frame(*id) != frame)
        });
    }

    /// One line for each pattern that has matched nothing.
    pub(crate) fn complaints(&self) -> impl Iterator<Item = String> {
        self.rules.complaints()
    }
}

impl EditedTables {
    fn of<'a>(
        kept: &'a mut Option<Self>,
        recorded: &Tables,
        shortens_names: bool,
    ) -> io::Result<&'a mut Self> {
        let generation = recorded.generation();
        kept.take_if(|edited| edited.generation != generation);
        match kept {
            Some(edited) => Ok(edited),
            None => {
                let copies = Copies::new(recorded, shortens_names)?;
                let (frames, calls, stacks, kept_frames, provisional) = Default::default();
                Ok(kept.insert(Self {
                    generation,
                    copies,
                    frames,
                    calls,
                    stacks,
                    kept_frames,
                    provisional,
                }))
            }
        }
    }

    fn stack(
        &mut self,
        id: StackId,
        rules: &mut Rules,
        recorded: &Tables,
    ) -> io::Result<EditedStack> {
        if let Some(known) = *slot(&mut self.stacks, id) {
            return Ok(known);
        } else if rules.judge_each_call_alone() {
            return self.extend_caller(id, rules, recorded);
        }
        let mut calls: Vec<Call> = Vec::with_capacity(recorded.depth(id));
        for frame in recorded.frames(id) {
            calls.extend(self.calls_at(frame, rules, recorded)?.iter().rev());
        }
        calls.reverse();
        let depth = calls.iter().filter(|call| !call.matches.is_hidden_by_default).count();
        let has_new_root = rules.apply(&mut calls);
        let (stack, has_lost_calls) = (self.copies.stack(&calls, recorded)?, calls.len() < depth);
        Ok(*self.stacks[id as usize].insert(EditedStack {
            id: stack,
            has_new_root,
            has_lost_calls,
        }))
    }

    /// Edits only the frames that lie inside the innermost caller which has been edited already.
    fn extend_caller(
        &mut self,
        id: StackId,
        rules: &mut Rules,
        recorded: &Tables,
    ) -> io::Result<EditedStack> {
        // Each new stack, innermost first, with whether its frame stays and whether calls are lost.
        let (mut new, mut outer) = (Vec::with_capacity(64), id);
        while outer != 0 && self.stacks[outer as usize].is_none() {
            new.push((outer, false, false));
            outer = recorded.parent(outer);
        }
        let caller = self.stacks[outer as usize].unwrap_or_default();
        let (mut frames, mut has_lost_calls) =
            (Vec::with_capacity(new.len()), caller.has_lost_calls);
        for (stack, stays, has_lost) in new.iter_mut().rev() {
            let (frame, loses_calls) = self.kept_frame(recorded.leaf(*stack), rules, recorded)?;
            has_lost_calls |= loses_calls;
            (*stays, *has_lost) = (frame != 0, has_lost_calls);
            frames.extend(stays.then_some(frame));
        }
        let mut edited = self.copies.extend(caller.id, &frames)?;
        for (stack, stays, has_lost_calls) in new {
            self.stacks[stack as usize] =
                Some(EditedStack { id: edited, has_new_root: false, has_lost_calls });
            edited = if stays { self.copies.tables().parent(edited) } else { edited };
        }
        Ok(self.stacks[id as usize].unwrap_or_default())
    }

    fn kept_frame(
        &mut self,
        id: FrameId,
        rules: &mut Rules,
        recorded: &Tables,
    ) -> io::Result<(FrameId, bool)> {
        if let Some(known) = *slot(&mut self.kept_frames, id) {
            return Ok(known);
        }
        let mut calls = self.calls_at(id, rules, recorded)?.to_vec();
        let depth = calls.iter().filter(|call| !call.matches.is_hidden_by_default).count();
        rules.apply(&mut calls);
        let copy = if calls.is_empty() { 0 } else { self.copies.frame_of(&calls, recorded)? };
        Ok(*self.kept_frames[id as usize].insert((copy, calls.len() < depth)))
    }

    /// The functions at one address, outermost first.
    fn calls_at(
        &mut self,
        id: FrameId,
        rules: &mut Rules,
        recorded: &Tables,
    ) -> io::Result<&[Call]> {
        let range = slot(&mut self.frames, id);
        if range.start == range.end {
            let (frame, start) = (recorded.frame(id), self.calls.len());
            let module = self.copies.module(frame.module, recorded)?;
            for (location, at) in (0..).zip(&frame.locations) {
                let function = (module, self.copies.function(at.function, recorded)?);
                let matches = rules.matches(recorded.string(at.function), id, recorded);
                self.calls.push(Call { frame: id, location, function, matches });
            }
            self.provisional.extend(frame.provisional.then(|| (id, frame.clone())));
            *range = start..self.calls.len();
        }
        Ok(&self.calls[range.clone()])
    }
}
