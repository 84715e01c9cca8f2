//! Finds which function a call names in the source. Optimising compilers record that.

use gimli::UnitOffset;

use super::spelling::function_name;
use super::unit::{Node, Unit};

/// The callee of the call in the function `caller` that returns to `return_address`.
pub(super) fn callee_name(
    unit: Unit<'_>,
    caller: UnitOffset,
    return_address: u64,
) -> Option<String> {
    let mut call = None;
    // Damage is reported by the walk for inlined calls.
    let _ = unit.walk(Some(caller), |_, offset, abbreviation| {
        let (address, callee) = match abbreviation.tag() {
            gimli::DW_TAG_call_site => (gimli::DW_AT_call_return_pc, gimli::DW_AT_call_origin),
            gimli::DW_TAG_GNU_call_site => (gimli::DW_AT_low_pc, gimli::DW_AT_abstract_origin),
            _ => return Ok(()),
        };
        if let Some(address) = unit.inner.entry(offset)?.attr_value(address)
            && unit.file.sections.attr_address(&unit.inner, address)? == Some(return_address)
        {
            call = Some((offset, callee));
        }
        Ok(())
    });
    let (offset, callee) = call?;
    Some(function_name(&Node::new(unit.into(), offset)?.follow(callee)?)?.to_string())
}
