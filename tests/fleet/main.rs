//! Parquet, and the queries of docs/fleet.md on real engines.

mod duckdb;
mod matrix;
mod queries;
#[allow(dead_code)]
#[path = "../folding/recording.rs"]
mod recording;
mod round_trip;
#[path = "../support/mod.rs"]
mod support;
