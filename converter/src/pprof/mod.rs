//! pprof's format.

mod export;
mod import;
mod locations;
mod messages;

pub(crate) use export::write;
pub(crate) use import::import;
