//! The text of a demangled name, and the limits on making it. Back-references can make a name's
//! length, and the work for it, grow exponentially.

use std::fmt;

use perfpipe_formats::limits::NAME_BYTES;

/// How deep the parts of a name may nest.
pub(super) const DEPTH: u32 = 256;
const STEPS: usize = 8 * NAME_BYTES;

/// Each method gives `None` past a limit.
#[derive(Default)]
pub(super) struct Output {
    pub(super) text: String,
    depth: u32,
    steps: usize,
}

impl Output {
    pub(super) fn push(&mut self, text: &str) -> Option<()> {
        (self.text.len() + text.len() <= NAME_BYTES).then(|| self.text.push_str(text))
    }

    /// Counts a unit of work.
    pub(super) fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps <= STEPS).then_some(())
    }

    /// Counts a step into a part of the name.
    pub(super) fn descend(&mut self) -> Option<()> {
        self.step().filter(|()| self.depth < DEPTH).map(|()| self.depth += 1)
    }

    pub(super) fn ascend(&mut self) -> Option<()> {
        self.depth = self.depth.checked_sub(1)?;
        Some(())
    }
}

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text).ok_or(fmt::Error)
    }
}

/// How much of a function's name is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    NameOnly,
    /// With its parameters, and its return type if that is part of the name.
    Signature,
}
