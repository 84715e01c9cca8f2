//! Recipes: small programs that read an interpreter's frames at the moment of a sample.
//!
//! An interpreter keeps its frames in memory that changes within microseconds, and frees the objects
//! that name them, so nothing can be read afterwards. A recipe walks the frames, and identifies each
//! function by a hash of its name, file and line table, which it copies when the hash is new. The
//! address of an object plays no part, so one that is freed and reused cannot lend its name.
//!
//! BPF follows the recipe in the kernel, and [`Machine`] does for a thread that stands still.

mod assembler;
mod machine;
mod object;
mod step;

pub(crate) use assembler::{Assembler, Label};
pub(crate) use machine::{Machine, Memory};
pub(crate) use object::Object;
pub(crate) use step::{Recipe, Register};
