//! Finds a binary's debug files, and copies of a binary that has gone.

mod debuginfod;
mod finder;
mod paths;

pub use debuginfod::Download;
pub(super) use finder::{DebugFile, Finder};
pub use paths::DebugSearch;
