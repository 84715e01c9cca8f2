//! Turns samples into folded text.

mod folder;
mod names;
mod options;
mod rounding;
mod text;

pub use folder::Folder;
pub use options::{Group, Options};
