//! Unwinds stacks and names their frames.

#![deny(unsafe_code)]

mod address;
pub mod binary;

pub use address::{FileOffset, LinkAddress};
