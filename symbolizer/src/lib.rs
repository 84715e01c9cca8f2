//! Unwinds stacks and names their frames: turns a raw stream into a named one.
//!
//! Records pass through three stages. `track` follows processes through time and unwinds the stacks
//! that are at hand, on one thread; `worker` unwinds very deep ones and those that are still in a
//! file, and looks up names, on many; `emit` writes them out in their order.

#![deny(unsafe_code)]

mod aarch64_operands;
mod address;
mod chunk;
mod code_pages;
mod direct_calls;
mod emit;
mod jit;
mod module;
mod options;
mod pipeline;
mod runtimes;
mod space;
mod thread;
mod track;
mod unwind;
mod worker;

pub use options::{Error, Options, Sink};
pub use pipeline::symbolize;
