//! The views of preport and the statistics of pdiff.

#![forbid(unsafe_code)]

pub mod diff;
pub mod html;
mod sources;
pub mod table;
pub mod trust;
pub mod views;
