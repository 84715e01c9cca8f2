//! Parquet: sums of samples for query engines, and the results of their queries.

mod columns;
mod export;
mod import;
mod rows;
mod table;

pub(crate) use export::Exporter;
pub(crate) use import::import;
