//! The call tree that every reader adds its stacks up in.
//!
//! A [`CallTree`] holds each stack once, at eight bytes a node, under [`Label`]s that outlast the
//! streams. Readers keep their weights beside it, by node.

mod call_tree;
mod labels;
mod nodes;
mod shape;

pub use call_tree::{CallTree, Edit};
pub use labels::{Binary, Label, LabelId};
pub use nodes::{Children, NodeId};
pub use shape::{Detail, Shape};
