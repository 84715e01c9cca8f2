//! The streams that perfpipe's tools exchange, and the foreign formats that they read.
//!
//! `docs/wire-format.md` specifies the bytes. Nothing here needs the profiled machine. Records gain
//! fields as the format does, so build them with `..Default::default()`.

#![forbid(unsafe_code)]

mod compression;
mod cycles;
mod error;
mod field;
pub mod folded;
mod framing;
mod header;
pub mod kernel;
pub mod limits;
pub mod lines;
pub mod named;
mod notes;
pub mod perf_data;
pub mod raw;
pub mod syscalls;
pub mod text;
pub mod tracepoint;

pub use bytes::Bytes;
pub use compression::{Compression, Encoder};
pub use cycles::{ASSUMED_GIGAHERTZ, CycleClock};
pub use error::{Error, InputKind};
pub use field::{Field, FieldKind, FieldPlace, Value};
pub use header::{Arch, CallGraph, Event, EventKind, Header, Label, Setup};
pub use named::{EventLedger, Flaw, Ledger, Share};
pub use notes::{End, Lost, Notice, Throttle, Total};
