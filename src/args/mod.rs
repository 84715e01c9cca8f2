//! The flags that several tools share.

pub(crate) mod events;
pub(crate) mod files;
pub mod filters;
pub mod format;
pub(crate) mod private;
pub(crate) mod target;
mod time;
pub(crate) mod words;
