//! Asks whether a stack has one of some functions, looking at each frame and stack only once.

use perfpipe_formats::named::{FrameId, Sample, StackId, Tables};

use crate::frames::StackKey;
use crate::memo::Memo;
use crate::names::{Choice, NamePattern};

/// The answer for each definition, by its number.
pub(super) type Verdicts = Memo<Vec<Option<bool>>>;

pub(super) struct StackTest {
    pub(super) functions: Choice,
    frames: Verdicts,
    stacks: Verdicts,
}

impl StackTest {
    pub(super) fn new(flag: &str, patterns: &[NamePattern]) -> Self {
        let functions = Choice::new(flag, patterns.to_vec());
        Self { functions, frames: Memo::default(), stacks: Memo::default() }
    }

    /// Whether a function or a marker of `sample` matches; `None` if there is no pattern.
    pub(super) fn finds(&mut self, sample: &Sample, tables: &Tables) -> Option<bool> {
        let (key, mut is_found) = (StackKey::of(sample), self.finds_function(sample, tables)?);
        for marker in key.root.into_iter().chain(key.leaf) {
            is_found |= self.functions.accepts(&[marker.name()]);
        }
        Some(is_found)
    }

    /// The same without markers.
    pub(super) fn finds_function(&mut self, sample: &Sample, tables: &Tables) -> Option<bool> {
        (!self.functions.is_open()).then(|| self.is_in_stack(sample.stack, tables))
    }

    fn is_in_stack(&mut self, mut stack: StackId, tables: &Tables) -> bool {
        let mut unjudged = Vec::new();
        while stack != 0 && self.stacks.entry(stack, tables).is_none() {
            unjudged.push(stack);
            stack = tables.parent(stack);
        }
        let mut is_found = self.stacks.entry(stack, tables).unwrap_or(false);
        for stack in unjudged.into_iter().rev() {
            is_found |= self.is_in_frame(tables.leaf(stack), tables);
            *self.stacks.entry(stack, tables) = Some(is_found);
        }
        is_found
    }

    fn is_in_frame(&mut self, id: FrameId, tables: &Tables) -> bool {
        *self.frames.entry(id, tables).get_or_insert_with(|| {
            let names = tables.frame(id).locations.iter().map(|at| tables.string(at.function));
            names.fold(false, |any, name| any | self.functions.accepts_function(name))
        })
    }
}
