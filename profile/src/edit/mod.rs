//! Stack edits: the one place where a sample's stack is changed for every reader.
//!
//! A [`Scan`](crate::Scan) hands each sample, once the filters have judged it, to an [`Editor`].
//! That spells its stack out as calls, lets `rules` change them, and defines the result in
//! tables of its own. Readers get those tables, and so need to know nothing of edits.

mod copies;
mod editor;
mod rules;

pub(crate) use editor::Editor;
pub use rules::{Edits, ShownFrames};
