//! Reads named streams: filters and weighs their samples, and adds them up in a call tree.
//!
//! Every tool that reads named streams does so through a [`Scan`], which applies one [`Filter`]
//! and hands each sample to a [`Visitor`]. That adds the sample's stack to a [`CallTree`], and keeps
//! anything else that it looks up by a stream's numbers in a [`Memo`].

#![forbid(unsafe_code)]

mod expansion;
mod filter;
mod frames;
mod measure;
mod memo;
mod numbering;
mod resolution;
mod scan;
mod stacks;
mod tree;

pub use filter::{Condition, Filter, NamePattern, TimeBound, TimeRange};
pub use frames::{DisplayFrame, FrameKind, Marker, StackKey};
pub use measure::Measure;
pub use memo::Memo;
pub use numbering::{Numbering, Strings, slot};
pub use resolution::Resolution;
pub use scan::{Hit, Scan, ScanError, Summary, Visitor};
pub use stacks::{ReadNotes, Stacks};
pub use tree::{Binary, CallTree, Children, Detail, Edit, Label, LabelId, NodeId, Shape};
