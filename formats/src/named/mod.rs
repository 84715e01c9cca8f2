//! The named stream: samples whose stacks are lists of named frames.
//!
//! Strings, modules, frames, stacks and threads are defined before their first use, and numbered
//! from 1 in the order of their definitions. The number 0 means none.

mod definitions;
mod reader;
mod sample;
mod spool;
mod tables;
mod writer;

pub use definitions::{Frame, Location, Module, ModuleKind, Thread};
pub use reader::{Item, Reader};
pub use sample::{Access, Branch, DataAccess, Gap, Mode, Sample, StackEnd, State, Switch};
pub use tables::Tables;
pub use writer::Writer;

/// The number of a string.
pub type StringId = u32;
/// The number of a [`Module`].
pub type ModuleId = u32;
/// The number of a [`Frame`].
pub type FrameId = u32;
/// The number of a stack: a frame, and the stack that called it.
pub type StackId = u32;
/// The number of a [`Thread`].
pub type ThreadId = u32;

/// The kinds of record that only a named stream has.
mod kind {
    pub(super) use crate::framing::kind::*;

    pub(super) const STRING: u8 = 64;
    pub(super) const MODULE: u8 = 65;
    pub(super) const FRAME: u8 = 66;
    pub(super) const STACK: u8 = 67;
    pub(super) const THREAD: u8 = 68;
    pub(super) const RENAME: u8 = 69;
    pub(super) const SAMPLE: u8 = 70;
    pub(super) const SWITCH: u8 = 71;
}
