//! Gets the frames of language runtimes, which were started without any flag.
//!
//! `recognise` finds a runtime in a mapped file, and `processes` follows it through a recording.
//! Each runtime implements the traits of `runtime`, in a folder of its own.

mod processes;
mod recognise;
mod runtime;
mod unread;

pub(crate) use processes::Runtimes;
pub(crate) use recognise::{Loaded, Recognised};
