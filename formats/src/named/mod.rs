//! The named stream: samples whose stacks are lists of named frames.
//!
//! Strings, modules, frames, stacks and threads are defined before their first use, and numbered
//! from 1 in the order of their definitions. The number 0 means none.

mod columns;
mod definitions;
mod item;
mod ledger;
mod pack;
mod peek;
mod reader;
mod sample;
mod spool;
mod tables;
mod timer;
mod wait;
mod writer;

pub use definitions::{
    Frame, FrameId, Location, Module, ModuleId, ModuleKind, StackId, StringId, Thread, ThreadId,
};
pub use item::Item;
pub use ledger::{EventLedger, Flaw, Ledger, Share};
pub use pack::pack;
pub use peek::{peek_end, peek_header};
pub use reader::Reader;
pub use sample::{Access, Branch, DataAccess, Gap, Mode, Sample, StackEnd, State, Switch, Waker};
pub use tables::Tables;
pub use timer::Timer;
pub use wait::{Reason, WakerKind};
pub use writer::Writer;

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
    pub(super) const SAMPLE_COLUMNS: u8 = 72;
}
