//! Adds the frames of language runtimes to native stacks.

mod functions;
mod groups;
mod hotspot;
mod naming;
mod node;
mod script;
mod vm;

pub(crate) use functions::ScriptFunctions;
pub(crate) use hotspot::{JavaFrame, JavaStack};
pub(crate) use naming::name_frames;
pub(crate) use script::Interleaver;
pub(crate) use vm::{Vm, VmFunctions};
