//! JSON Lines: one object for each record of a named stream.
//!
//! A sample's line stands alone, so that any selection of lines can be read back. No number is
//! above 2^53, where jq and JavaScript start to round.

mod export;
mod fields;
mod header;
mod import;
mod records;
mod values;

pub(crate) use export::Exporter;
pub(crate) use import::import;
