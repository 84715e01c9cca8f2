//! Filters, weighs and folds samples, and draws and exports them.
//!
//! Every tool that reads named streams does so through a [`Scan`], which applies one [`Filter`]
//! and hands each sample to a [`Visitor`].

#![forbid(unsafe_code)]

pub mod convert;
mod expansion;
mod filter;
pub mod flame;
pub mod fold;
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
pub use numbering::Numbering;
pub use scan::{Hit, Scan, ScanError, Summary, Visitor};
pub use stacks::{ReadNotes, Stacks};
pub use tree::{NameId, NodeId, Tree};
