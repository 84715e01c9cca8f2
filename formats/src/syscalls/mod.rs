//! The names of system calls, and how many arguments each takes.

mod arguments;
mod names;

pub use arguments::argument_count;
pub use names::name;
