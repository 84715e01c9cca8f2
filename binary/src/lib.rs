//! Everything that is known about one ELF file: its bytes, its names and its instructions.

#![deny(unsafe_code)]

mod address;
pub mod archive;
mod binary;
pub mod build_id;
mod code;
mod demangle;
mod dwarf;
pub mod file_io;
mod frames;
mod go;
mod image;
mod lock;
mod names;
mod open;
mod probe;
mod relocations;
mod search;
mod sframe;
mod symbols;
mod variable;

pub use address::{FileOffset, LinkAddress};
pub use binary::Binary;
pub use code::{Accessed, Flow, Instruction, Jump, Outline, jumps};
pub use frames::FrameEntry;
pub use image::{Image, ImageError, Section};
use lock::lock;
pub use names::{GoFrame, Names, SourceLocation, Symbol};
pub use open::{PathFd, open_regular};
pub use probe::{ProbeError, ProbeSite};
pub use search::{DebugSearch, Download};
pub use sframe::SframeRow;
pub use variable::{Location, ValueKind, ValueType, Variable};
