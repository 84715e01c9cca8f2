//! What each edit does to the calls of one stack, and in which order.

use perfpipe_formats::named::{FrameId, ModuleId, ModuleKind, StringId, Tables};

use crate::names::{Choice, NamePattern};

/// The most functions in a cycle of calls that counts as recursion.
const LONGEST_CYCLE: usize = 32;

/// Which frames of a program with an interpreter or a virtual machine are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ShownFrames {
    /// All but those in which an interpreter only runs the script frames next to them.
    #[default]
    Usual,
    /// All that were recorded.
    All,
    /// Only the script's.
    Script,
}

impl ShownFrames {
    pub(crate) fn has(self, frame: FrameId, tables: &Tables) -> bool {
        match self {
            Self::Usual => !tables.frame(frame).interpreter,
            Self::All => true,
            Self::Script => tables.frame_kind(frame) == ModuleKind::Script,
        }
    }
}

/// The edits that a user asks for, in the order in which they are made.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    /// A stack starts at the outermost of these functions. A sample without one is filtered out.
    pub roots: Vec<NamePattern>,
    /// It then ends at the outermost of these.
    pub pruned: Vec<NamePattern>,
    /// These functions are left out, so that their own weight goes to their callers.
    pub hidden: Vec<NamePattern>,
    /// So are all the functions of these modules.
    pub hidden_modules: Vec<NamePattern>,
    /// So are the frames of other kinds than these.
    pub shown: ShownFrames,
    /// Functions get their [`ShortName`](crate::ShortName).
    pub short_names: bool,
    /// A run of calls that directly repeats itself is there only once.
    pub collapses_recursion: bool,
}

impl Edits {
    /// Whether nothing is asked for that would change a native stack.
    pub fn is_empty(&self) -> bool {
        let lists = [&self.roots, &self.pruned, &self.hidden, &self.hidden_modules];
        lists.iter().all(|list| list.is_empty())
            && self.shown != ShownFrames::Script
            && !self.short_names
            && !self.collapses_recursion
    }
}

/// One function of a stack, which may have been inlined.
#[derive(Clone, Copy)]
pub(super) struct Call {
    /// The recorded frame, and the function's place among its locations.
    pub(super) frame: FrameId,
    pub(super) location: u16,
    /// The module and the name to show, in the edited tables.
    pub(super) function: (ModuleId, StringId),
    pub(super) matches: Matches,
}

/// What the rules need to know of a function. It is worked out once for each frame.
#[derive(Clone, Copy)]
pub(super) struct Matches {
    is_root: bool,
    is_pruned: bool,
    is_hidden: bool,
    /// It is an interpreter's frame, whose absence is not worth a word.
    pub(super) is_hidden_by_default: bool,
}

pub(super) struct Rules {
    roots: Choice,
    pruned: Choice,
    hidden: Choice,
    hidden_modules: Choice,
    shown: ShownFrames,
    collapses_recursion: bool,
}

impl Rules {
    pub(super) fn new(edits: &Edits) -> Self {
        Self {
            roots: Choice::new("--root ", edits.roots.clone()),
            pruned: Choice::new("--prune ", edits.pruned.clone()),
            hidden: Choice::new("--hide ", edits.hidden.clone()),
            hidden_modules: Choice::new("--hide-module ", edits.hidden_modules.clone()),
            shown: edits.shown,
            collapses_recursion: edits.collapses_recursion,
        }
    }

    /// Judges the function called `name` in the recorded `frame`.
    pub(super) fn matches(&mut self, name: &str, frame: FrameId, tables: &Tables) -> Matches {
        let names = |choice: &mut Choice| !choice.is_open() && choice.accepts_function(name);
        let (modules, module) = (&mut self.hidden_modules, tables.frame(frame).module);
        Matches {
            is_root: names(&mut self.roots),
            is_pruned: names(&mut self.pruned),
            is_hidden_by_default: self.shown == ShownFrames::Usual
                && tables.frame(frame).interpreter,
            is_hidden: names(&mut self.hidden)
                | !self.shown.has(frame, tables)
                | (!modules.is_open() && modules.accepts_module(module, tables)),
        }
    }

    /// Whether what becomes of a call does not depend on the others in its stack.
    pub(super) fn judge_each_call_alone(&self) -> bool {
        self.roots.is_open() && self.pruned.is_open() && !self.collapses_recursion
    }

    /// Edits `calls`, which are outermost first. Returns whether they now start at a chosen root.
    pub(super) fn apply(&self, calls: &mut Vec<Call>) -> bool {
        let root = calls.iter().position(|call| call.matches.is_root);
        calls.drain(..root.unwrap_or(0));
        if let Some(last) = calls.iter().position(|call| call.matches.is_pruned) {
            calls.truncate(last + 1);
        }
        calls.retain(|call| !call.matches.is_hidden);
        if self.collapses_recursion {
            collapse_recursion(calls);
        }
        root.is_some()
    }

    /// One line for each pattern that has matched nothing. The filter speaks for `--root`.
    pub(super) fn complaints(&self) -> impl Iterator<Item = String> {
        [&self.pruned, &self.hidden, &self.hidden_modules].into_iter().flat_map(Choice::complaints)
    }
}

/// Turns `a f f b` into `a f b`, and `a f g f g b` into `a f g b`. No function leaves the stack and
/// none gets a new caller, so every function keeps its own and its total weight. Of two equal runs
/// the inner one stays, since it has the address that was sampled.
fn collapse_recursion(calls: &mut Vec<Call>) {
    let mut length = 0;
    for next in 0..calls.len() {
        calls[length] = calls[next];
        length += 1;
        let repeats = |&cycle: &usize| {
            (length - cycle..length)
                .rev()
                .all(|at| calls[at].function == calls[at - cycle].function)
        };
        if let Some(cycle) = (1..=LONGEST_CYCLE.min(length / 2)).find(repeats) {
            calls.copy_within(length - cycle..length, length - 2 * cycle);
            length -= cycle;
        }
    }
    calls.truncate(length);
}
