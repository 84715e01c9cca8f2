//! What a function of a stripped file refers to, which leads to the symbols that the file has lost.

use std::ops::Range;

use perfpipe_formats::Arch;

use super::{Flow, aarch64, code_at, decode};
use crate::{Image, LinkAddress, frames};

/// A function, and the addresses that its instructions state, in their order.
#[derive(Debug, PartialEq, Eq)]
pub struct Outline {
    /// Its code.
    pub bounds: Range<LinkAddress>,
    /// What it calls, and where it jumps outside itself.
    pub callees: Vec<LinkAddress>,
    /// The data that it uses, or takes the address of.
    pub data: Vec<LinkAddress>,
}

impl Image {
    /// The outline of the function that starts at `start`, if `.eh_frame` has one there.
    pub fn outline(&self, start: LinkAddress) -> Option<Outline> {
        let function = frames::function_at(self, start.0).filter(|it| it.start == start.0)?;
        let instructions = decode(self, function.clone(), false)?;
        let callees = instructions.iter().filter_map(|it| {
            it.target.filter(|target| it.flow == Flow::Call || !function.contains(target))
        });
        let data = match self.arch()? {
            Arch::Aarch64 => aarch64::references(code_at(self, &function), start.0),
            _ => instructions.iter().filter_map(|it| it.reference).collect(),
        };
        Some(Outline {
            bounds: start..LinkAddress(function.end),
            callees: callees.map(LinkAddress).collect(),
            data: data.into_iter().map(LinkAddress).collect(),
        })
    }
}
