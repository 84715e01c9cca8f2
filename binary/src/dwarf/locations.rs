//! Reduces a variable's DWARF expression to a place that a probe can read.

use gimli::{AttributeValue, Operation};

use super::unit::{Node, Slice};
use crate::{LinkAddress, Location};

/// No expression that can be reduced is longer.
const OPERATIONS: usize = 3;

type Operations<'a> = Vec<Operation<Slice<'a>, usize>>;

/// An instruction that is about to run.
pub(super) struct Moment {
    pub(super) address: u64,
    /// The prologue has not run, so that the function has no frame of its own yet.
    is_entry: bool,
    /// The register and offset that the function's variables count from.
    base: Option<(u16, i64)>,
}

impl Moment {
    /// `frame` is the register and offset of the canonical frame address.
    pub(super) fn new(
        function: &Node<'_>,
        address: u64,
        is_entry: bool,
        frame: Option<(u16, i64)>,
    ) -> Self {
        let operations = expression(function, gimli::DW_AT_frame_base, address).unwrap_or_default();
        let base = match operations[..] {
            [Operation::CallFrameCFA] => frame,
            _ if is_entry => None,
            [Operation::Register { register }] => Some((register.0, 0)),
            [Operation::RegisterOffset { register, offset, .. }] => Some((register.0, offset)),
            _ => None,
        };
        Self { address, is_entry, base }
    }

    pub(super) fn locate(&self, variable: &Node<'_>) -> Location {
        let has_place = |node: &Node<'_>| {
            node.entry.has_attr(gimli::DW_AT_location)
                || node.entry.has_attr(gimli::DW_AT_const_value)
        };
        let place = variable.origins().find(has_place).and_then(|node| self.place(&node));
        place.unwrap_or(Location::Unavailable)
    }

    fn place(&self, variable: &Node<'_>) -> Option<Location> {
        if let Some(constant) = variable.entry.attr(gimli::DW_AT_const_value) {
            let signed = || constant.sdata_value().map(i64::cast_unsigned);
            return constant.udata_value().or_else(signed).map(Location::Constant);
        }
        // A list says from where each place holds. One expression means "after the prologue".
        let is_list = variable.entry.attr(gimli::DW_AT_location)?.exprloc_value().is_none();
        let is_stored = is_list || !self.is_entry;
        let unit = &variable.unit;
        Some(match expression(variable, gimli::DW_AT_location, self.address)?[..] {
            [Operation::Register { register }]
            | [Operation::RegisterOffset { register, offset: 0, .. }, Operation::StackValue] => {
                Location::Register(register.0)
            }
            [Operation::RegisterOffset { register, offset, .. }] if is_stored => {
                Location::Memory { register: register.0, offset }
            }
            // What the caller passed on the stack is there from the start.
            [Operation::FrameOffset { offset }] if is_stored || offset >= 0 => {
                let (register, base) = self.base?;
                Location::Memory { register, offset: base.checked_add(offset)? }
            }
            [Operation::Address { address }] => Location::Static(LinkAddress(address)),
            [Operation::AddressIndex { index }] => {
                Location::Static(LinkAddress(unit.file.sections.address(&unit.inner, index).ok()?))
            }
            [Operation::UnsignedConstant { value }, Operation::StackValue] => {
                Location::Constant(value)
            }
            [Operation::SignedConstant { value }, Operation::StackValue] => {
                Location::Constant(value.cast_unsigned())
            }
            [Operation::EntryValue { mut expression }, Operation::StackValue] if self.is_entry => {
                match Operation::parse(&mut expression, unit.inner.encoding()).ok()? {
                    Operation::Register { register } => Location::Register(register.0),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}

/// The start of the expression that `attribute` has for `address`.
fn expression<'a>(node: &Node<'a>, attribute: gimli::DwAt, address: u64) -> Option<Operations<'a>> {
    let unit = &node.unit;
    let expression = match node.entry.attr_value(attribute)? {
        AttributeValue::Exprloc(expression) => expression,
        value => {
            let list = unit.file.sections.attr_locations(&unit.inner, value).ok()??;
            let mut entries = list.map_while(Result::ok);
            entries.find(|entry| (entry.range.begin..entry.range.end).contains(&address))?.data
        }
    };
    expression.operations(unit.inner.encoding()).take(OPERATIONS).collect::<Result<_, _>>().ok()
}
