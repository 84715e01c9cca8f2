//! Writes profiles as folded text, and draws folded text as flame graphs.

#![forbid(unsafe_code)]

pub mod flame;
pub mod fold;
