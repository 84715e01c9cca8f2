//! The views of preport.

mod summary;

pub use summary::{Limits, Summary};
