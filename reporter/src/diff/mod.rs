//! Compares two sets of runs, function by function, and tells regressions from noise.
//!
//! [`Runs`] reads the profiles, `functions` matches their functions across builds, `measure`
//! estimates each change, and `judge` applies the rules of `verdict` to it.
//! `docs/ci.md` explains the method to users.

mod comparison;
mod error;
mod estimate;
mod functions;
mod inlining;
mod judge;
mod limits;
mod matched;
mod measure;
mod names;
mod picture;
mod report;
mod row;
mod runs;
mod sums;
#[cfg(test)]
mod tests;
mod verdict;
mod wrappers;

pub use comparison::Comparison;
pub use error::Error;
pub use limits::{Budget, Limits};
pub use runs::{Runs, Side};
pub use verdict::Verdict;
