//! Source lines and inlined calls from DWARF.
//!
//! A profile touches a small part of a binary, so each step is taken only for what is asked:
//! `.debug_aranges` leads to one unit, that unit's functions and lines are indexed, then one
//! function's inlined calls, then their names.

mod call_sites;
mod functions;
mod intervals;
mod lines;
mod locations;
mod lookup;
mod scopes;
mod spelling;
mod split;
mod statements;
mod unit;
mod variables;

pub(super) use lookup::Dwarf;
pub(super) use statements::{LineSearch, Point};
