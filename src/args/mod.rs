//! The flags that several tools share.

pub(crate) mod events;
pub mod filters;
pub mod format;
pub(crate) mod private;
pub(crate) mod target;
