//! The views of preport and the statistics of pdiff.

#![forbid(unsafe_code)]

pub mod diff;
pub mod html;
pub mod table;
pub mod trust;
pub mod views;
