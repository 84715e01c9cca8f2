//! Adds the frames of language runtimes to native stacks.

mod functions;
mod script;

pub(crate) use functions::ScriptFunctions;
pub(crate) use script::Interleaver;
