//! Reads named streams: filters and weighs their samples, and adds them up in a call tree.
//!
//! Every tool that reads named streams does so through a [`Scan`], which applies one [`Filter`]
//! and hands each sample to a [`Visitor`].

#![forbid(unsafe_code)]

mod expansion;
mod filter;
mod frames;
mod measure;
mod numbering;
mod resolution;
mod scan;
mod stacks;
mod tree;

pub use filter::{Condition, Filter, NamePattern, TimeBound, TimeRange};
pub use frames::{DisplayFrame, Marker, StackKey};
pub use measure::Measure;
pub use numbering::{Numbering, Strings, slot};
pub use resolution::Resolution;
pub use scan::{Hit, Scan, ScanError, Summary, Visitor};
pub use stacks::{ReadNotes, Stacks};
pub use tree::{Children, NameId, NodeId, Tree, Trie};
