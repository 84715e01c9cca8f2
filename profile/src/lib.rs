//! Reads named streams: filters and weighs their samples, and adds them up in a call tree.
//!
//! Every tool that reads named streams does so through a [`Scan`], which applies one [`Filter`]
//! with its [`Edits`], and hands each sample to a [`Visitor`]. That adds the sample's stack to a
//! [`CallTree`], and keeps anything else that it looks up by a stream's numbers in a [`Memo`].

#![forbid(unsafe_code)]

pub mod call_events;
mod cgroup;
mod dates;
mod edit;
mod expansion;
mod filter;
mod frames;
mod measure;
mod memo;
mod names;
mod numbering;
mod own_code;
mod resolution;
mod reversal;
mod scan;
mod short_name;
mod stacks;
mod tree;

pub use cgroup::CgroupKey;
pub use dates::{format_date, parse_date};
pub use edit::{Edits, ShownFrames};
pub use filter::{Condition, Filter, TimeBound, TimeRange, state_name};
pub use frames::{DisplayFrame, FrameKind, Marker, StackKey};
pub use measure::Measure;
pub use memo::Memo;
pub use names::NamePattern;
pub use numbering::{Numbering, Strings, slot};
pub use own_code::OwnFrames;
pub use resolution::Resolution;
pub use scan::{Hit, Scan, ScanError, Summary, Visitor};
pub use short_name::{ShortName, fit_name};
pub use stacks::{ReadNotes, Stacks};
pub use tree::{Binary, CallTree, Children, Detail, Edit, Label, LabelId, NodeId, Shape};
