//! The variables in scope at an instruction, and their types.

use gimli::AttributeValue;

use super::locations::Moment;
use super::lookup::Dwarf;
use super::spelling::{type_name, without};
use super::statements::Point;
use super::unit::{Need, Node};
use crate::demangle::text;
use crate::{Location, ValueKind, ValueType, Variable};

/// Nested blocks that are entered, and variables that are listed.
const BLOCKS: usize = 256;
const VARIABLES: usize = 4096;

const TRANSPARENT: [gimli::DwTag; 5] = [
    gimli::DW_TAG_typedef,
    gimli::DW_TAG_const_type,
    gimli::DW_TAG_volatile_type,
    gimli::DW_TAG_restrict_type,
    gimli::DW_TAG_atomic_type,
];

impl Dwarf {
    /// The variables at `point`, and what the real function there returns. `frame` is the register
    /// and offset of the canonical frame address.
    pub(crate) fn scope(
        &self,
        point: Point,
        is_entry: bool,
        frame: Option<(u16, i64)>,
    ) -> Option<(Vec<Variable>, Option<ValueType>)> {
        let Point { address, call } = point;
        let code = self.code_at(address)?;
        let (function, _) = self.functions(&code).at(address)?;
        self.with_unit(&code, Need::Variables, |unit| {
            let function = Node::new(unit.into(), function.instance.entry)?;
            let owner = Node::new(function.unit.clone(), call.unwrap_or(function.entry.offset))?;
            let moment = Moment::new(&function, address, is_entry, frame);
            Some((
                variables(&owner, &moment),
                declared_type(&function).map(|it| value_type(Some(it))),
            ))
        })?
    }
}

fn variables(function: &Node<'_>, moment: &Moment) -> Vec<Variable> {
    // Only the abstract function is sure to list every parameter, and in order.
    let declared = function.follow(gimli::DW_AT_abstract_origin);
    let parameters = declared.iter().flat_map(members).filter(is_parameter).take(VARIABLES);
    let mut variables: Vec<_> =
        parameters.map(|node| variable(&node, Location::Unavailable)).collect();

    let covers = |block: &Node<'_>| {
        let mut ranges =
            block.unit.ranges(&block.entry).into_iter().flatten().map_while(Result::ok);
        block.entry.tag == gimli::DW_TAG_lexical_block
            && ranges.any(|range| (range.begin..range.end).contains(&moment.address))
    };
    let blocks = std::iter::successors(Some(function.clone()), |it| it.children().find(covers));
    let nodes = blocks.take(BLOCKS).flat_map(|block| members(&block)).take(VARIABLES);
    for node in nodes {
        let found = variable(&node, moment.locate(&node));
        // An inner variable hides an outer one, but must not take a parameter's position.
        let same =
            |it: &&mut Variable| it.name == found.name && it.is_parameter == found.is_parameter;
        match variables.iter_mut().find(same) {
            Some(hidden) if !found.name.is_empty() => *hidden = found,
            Some(_) if declared.is_some() => {}
            _ if found.name.is_empty() && !found.is_parameter => {}
            _ => variables.push(found),
        }
    }
    variables.sort_by_key(|variable| !variable.is_parameter);
    variables
}

/// The parameters and variables that `block` itself declares.
fn members<'a>(block: &Node<'a>) -> Vec<Node<'a>> {
    let is_member =
        |node: &Node<'_>| is_parameter(node) || node.entry.tag == gimli::DW_TAG_variable;
    block.unpacked_children().filter(is_member).take(VARIABLES).collect()
}

fn is_parameter(node: &Node<'_>) -> bool {
    node.entry.tag == gimli::DW_TAG_formal_parameter
}

fn variable(node: &Node<'_>, location: Location) -> Variable {
    let name = node.origins().find_map(|origin| origin.string(gimli::DW_AT_name));
    Variable {
        name: name.map(text).unwrap_or_default(),
        is_parameter: is_parameter(node),
        value_type: value_type(declared_type(node)),
        location,
    }
}

fn declared_type<'a>(node: &Node<'a>) -> Option<Node<'a>> {
    node.origins().find_map(|origin| origin.follow(gimli::DW_AT_type))
}

fn value_type(declared: Option<Node<'_>>) -> ValueType {
    let name = type_name(declared.as_ref());
    let Some(node) = without(declared, &TRANSPARENT) else {
        return ValueType { name, size: 0, kind: ValueKind::Other };
    };
    let inner = without(node.follow(gimli::DW_AT_type), &TRANSPARENT);
    let is_char = |node: &Node<'_>| node.string(gimli::DW_AT_name) == Some(b"char");
    let points_to_const = name.split('*').next().is_some_and(|target| target.contains("const"));
    let kind = match node.entry.tag {
        gimli::DW_TAG_pointer_type
            if inner.as_ref().is_some_and(is_char)
                && points_to_const
                && !node.entry.has_attr(gimli::DW_AT_name) =>
        {
            ValueKind::CString
        }
        gimli::DW_TAG_pointer_type
        | gimli::DW_TAG_reference_type
        | gimli::DW_TAG_rvalue_reference_type => ValueKind::Pointer,
        gimli::DW_TAG_enumeration_type => inner.as_ref().map_or(ValueKind::Signed, number_kind),
        _ => number_kind(&node),
    };
    let is_pointer = matches!(kind, ValueKind::Pointer | ValueKind::CString);
    let usual = if is_pointer { node.unit.inner.header.address_size().into() } else { 0 };
    let size = node.number(gimli::DW_AT_byte_size).and_then(|size| size.try_into().ok());
    ValueType { name, size: size.unwrap_or(usual), kind }
}

fn number_kind(node: &Node<'_>) -> ValueKind {
    let Some(AttributeValue::Encoding(encoding)) = node.entry.attr_value(gimli::DW_AT_encoding)
    else {
        return ValueKind::Other;
    };
    match encoding {
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => ValueKind::Signed,
        gimli::DW_ATE_unsigned
        | gimli::DW_ATE_unsigned_char
        | gimli::DW_ATE_boolean
        | gimli::DW_ATE_UTF => ValueKind::Unsigned,
        gimli::DW_ATE_float => ValueKind::Float,
        _ => ValueKind::Other,
    }
}
