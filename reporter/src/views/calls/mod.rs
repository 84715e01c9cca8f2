//! Gathers samples into a call tree, from which the default view, `tree` and `top` all read.

mod gathering;
mod graph;
mod weight;

pub(super) use gathering::{Calls, Code, RowLabel};
pub(super) use graph::{Branch, Direction, Graph, RowLabelId};
pub(super) use weight::{Sums, Weight, amount, count_title, describe_measure, is_timed};
