//! One unit's functions by address, and the calls inlined into each, read when first asked for.

use std::sync::{Arc, OnceLock};

use gimli::UnitOffset;
use perfpipe_formats::limits::INLINE_DEPTH;

use super::intervals::{Intervals, Unsorted};
use super::lines::Position;
use super::unit::{Entry, Unit, has_code};

pub(super) struct Functions {
    functions: Vec<Function>,
    ranges: Intervals<usize>,
}

/// A real function, or a call to one that was inlined.
pub(super) struct Instance {
    pub(super) entry: UnitOffset,
    pub(super) name: OnceLock<Option<Arc<str>>>,
}

pub(super) struct Function {
    pub(super) instance: Instance,
    pub(super) calls: OnceLock<Box<Calls>>,
}

pub(super) struct Call {
    pub(super) instance: Instance,
    /// Where the call is written.
    pub(super) site: Position,
    /// The inlined call that this one is part of.
    caller: Option<u32>,
}

/// The inlined calls of one function. A caller comes before its callees.
pub(super) struct Calls {
    calls: Vec<Call>,
    ranges: Intervals<u32>,
}

impl Instance {
    fn new(entry: UnitOffset) -> Self {
        Self { entry, name: OnceLock::new() }
    }
}

impl Functions {
    pub(super) fn empty() -> Self {
        Self { functions: Vec::new(), ranges: Unsorted::new().sort() }
    }

    /// Finds the functions that have code, as far as the unit is sound.
    pub(super) fn read(unit: &Unit<'_>) -> (Self, gimli::Result<()>) {
        let (mut functions, mut ranges) = (Vec::new(), Unsorted::new());
        let outcome = unit.walk(None, |_, offset, abbreviation| {
            if abbreviation.tag() == gimli::DW_TAG_subprogram
                && has_code(abbreviation)
                && ranges.add_all(unit.ranges(&unit.inner.entry(offset)?)?, functions.len())?
            {
                functions
                    .push(Function { instance: Instance::new(offset), calls: OnceLock::new() });
            }
            Ok(())
        });
        (Self { functions, ranges: ranges.sort() }, outcome)
    }

    /// The function at `address`, and the start of its stretch of code there.
    pub(super) fn at(&self, address: u64) -> Option<(&Function, u64)> {
        let found = self.ranges.covering(address).next()?;
        Some((self.functions.get(found.value)?, found.range.start))
    }
}

impl Calls {
    pub(super) fn empty() -> Self {
        Self { calls: Vec::new(), ranges: Unsorted::new().sort() }
    }

    pub(super) fn read(unit: &Unit<'_>, function: UnitOffset) -> (Self, gimli::Result<()>) {
        let (mut calls, mut ranges) = (Vec::new(), Unsorted::new());
        let mut open: Vec<(isize, u32)> = Vec::new();
        // A function that is defined inside this one has calls of its own.
        let mut nested = None;
        let mut entry = Entry::null();
        let outcome = unit.walk(Some(function), |depth, offset, abbreviation| {
            nested = nested.filter(|&level| depth > level);
            while open.pop_if(|(level, _)| *level >= depth).is_some() {}
            match abbreviation.tag() {
                _ if nested.is_some() || open.len() >= INLINE_DEPTH - 1 => {}
                gimli::DW_TAG_subprogram if depth > 0 => nested = Some(depth),
                gimli::DW_TAG_inlined_subroutine => {
                    unit.inner.entries_raw(Some(offset))?.read_entry(&mut entry)?;
                    let number = |name| entry.attr(name).and_then(gimli::Attribute::udata_value);
                    let file = number(gimli::DW_AT_call_file).unwrap_or(u64::MAX);
                    let site = Position::new(file, number(gimli::DW_AT_call_line).unwrap_or(0));
                    let (index, caller) = (calls.len() as u32, open.last().map(|&(_, it)| it));
                    calls.push(Call { instance: Instance::new(offset), site, caller });
                    open.push((depth, index));
                    ranges.add_all(unit.ranges(&entry)?, index)?;
                }
                _ => {}
            }
            Ok(())
        });
        calls.shrink_to_fit();
        (Self { calls, ranges: ranges.sort() }, outcome)
    }

    /// The calls that are in progress at `address`, the innermost first.
    pub(super) fn at(&self, address: u64) -> impl Iterator<Item = &Call> {
        let innermost = self.ranges.covering(address).map(|it| it.value).max();
        let call = |index: Option<u32>| self.calls.get(index? as usize);
        std::iter::successors(call(innermost), move |callee| call(callee.caller))
    }
}
