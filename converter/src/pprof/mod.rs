//! pprof's format.

mod export;
mod import;
mod legacy;
mod locations;
mod messages;

pub(crate) use export::write;
pub(crate) use import::import;
