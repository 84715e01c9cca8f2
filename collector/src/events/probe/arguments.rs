//! Turns the arguments that a user lists after a probe into what the kernel fetches at each hit.

use perfpipe_binary::{Location, ProbeSite, ValueKind, ValueType, Variable};
use perfpipe_formats::{Arch, Field, FieldKind};

use super::registers;
use crate::events::error::{Error, Result, refuse};

/// The field in which a return probe records the function's result.
pub(super) const RETURN_VALUE: &str = "retval";

/// The kernel takes no more.
const MOST_ARGUMENTS: usize = 128;

/// One value to record.
#[derive(Debug, PartialEq)]
pub(super) struct Fetch {
    /// As the user wrote it.
    pub(super) name: String,
    /// In the kernel's notation, such as `%di` or `+8(%sp)`.
    source: String,
    kind: FieldKind,
    size: u32,
    declared_type: String,
}

impl Fetch {
    /// `text` is `[NAME=]SOURCE[:TYPE]`, where the source is a variable, `argN` or a register.
    pub(super) fn argument(text: &str, site: &ProbeSite) -> Result<Self> {
        let (text, cast) = text.split_once(':').map_or((text, None), |(t, cast)| (t, Some(cast)));
        let (name, source) = text.split_once('=').unwrap_or((text, text));
        let (location, type_) = find(source, site)?;
        let mut type_ = cast.map_or(Ok(type_), cast_type)?;
        // A 64-bit kernel follows a pointer in memory by reading eight bytes of it.
        let is_out_of_reach = site.arch == Arch::X86 && !matches!(location, Location::Register(_));
        if type_.kind == ValueKind::CString && is_out_of_reach {
            if cast.is_some() {
                refuse!("in a 32-bit program, a probe reads a string only through a register");
            }
            type_.kind = ValueKind::Pointer;
        }
        let fetched = notation(location, site);
        if fetched.is_none() && is_readable(&type_) {
            refuse!(
                "{source} is optimised out in {}; try a register or another line",
                site.function
            );
        }
        Self::new(name, fetched.unwrap_or_default(), type_)
    }

    /// `text` is `retval[:TYPE]`.
    pub(super) fn return_value(text: &str, site: &ProbeSite) -> Result<Self> {
        let type_ = match text.trim_start_matches('$').strip_prefix(RETURN_VALUE) {
            Some("") => site.returns.clone().filter(is_readable),
            Some(cast) if cast.starts_with(':') => Some(cast_type(&cast[1..])?),
            _ => {
                refuse!("arguments are gone when a function returns; give them to its entry probe")
            }
        };
        let unknown = || word(site.arch, ValueKind::Signed);
        Self::new(RETURN_VALUE, "$retval".to_owned(), type_.unwrap_or_else(unknown))
    }

    fn new(name: &str, source: String, type_: ValueType) -> Result<Self> {
        let Some(kind) = field_kind(type_.kind).filter(|_| matches!(type_.size, 1 | 2 | 4 | 8))
        else {
            refuse!("{name} is a {}, and a probe reads integers, pointers and strings", type_.name);
        };
        let fetch = Self {
            name: name.to_owned(),
            source,
            kind,
            size: type_.size,
            declared_type: type_.name,
        };
        let key = fetch.key();
        if !key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            || !(1..=32).contains(&key.len())
        {
            refuse!("{name} cannot name a field; give another, as in value={name}");
        }
        Ok(fetch)
    }

    /// The name by which the kernel, and so `--filter`, knows it.
    fn key(&self) -> &str {
        self.name.trim_start_matches('%')
    }

    /// Its part of a probe's definition.
    pub(super) fn definition(&self) -> String {
        let (key, source, bits) = (self.key(), &self.source, self.size * 8);
        match self.kind {
            FieldKind::Text => format!("{key}=+0({source}):string"),
            FieldKind::Signed => format!("{key}={source}:s{bits}"),
            _ => format!("{key}={source}:u{bits}"),
        }
    }

    /// Its field, given those of the kernel's format for the probe.
    pub(super) fn field(&self, fields: &[Field]) -> Option<Field> {
        Some(Field {
            name: self.name.clone(),
            kind: self.kind.into(),
            declared_type: self.declared_type.clone(),
            ..fields.iter().find(|field| field.name == self.key())?.clone()
        })
    }
}

pub(super) fn check_list(fetches: &[Fetch]) -> Result<()> {
    if fetches.len() > MOST_ARGUMENTS {
        refuse!("a probe takes at most {MOST_ARGUMENTS} arguments");
    }
    for (index, fetch) in fetches.iter().enumerate() {
        if fetches[..index].iter().any(|earlier| earlier.key() == fetch.key()) {
            refuse!("{} is listed twice", fetch.name);
        }
    }
    Ok(())
}

/// One probe has one layout, even where it covers several overloads.
pub(super) fn check_agreement(by_site: &[Vec<Fetch>]) -> Result<()> {
    let mut pairs = by_site.windows(2).flat_map(|sites| sites[0].iter().zip(&sites[1]));
    match pairs.find(|(one, other)| (one.kind, one.size) != (other.kind, other.size)) {
        Some((Fetch { name, declared_type, .. }, other)) => refuse!(
            "{name} is {declared_type} in one function and {} in another; choose one overload, or \
             give a type, as in {name}:s32",
            other.declared_type
        ),
        None => Ok(()),
    }
}

/// The variables as they are when the probe fires.
///
/// At a function's first instruction its locals do not exist yet, and a parameter that has not
/// reached its place in the frame is still where the caller put it.
pub(super) fn variables_at(site: &ProbeSite) -> Vec<Variable> {
    let mut variables = site.variables.clone();
    if !site.is_entry {
        return variables;
    }
    variables.retain(|v| v.is_parameter || matches!(v.location, Location::Static(_)));
    let mut slot = (!site.is_clone).then(|| hidden_slots(site));
    for parameter in variables.iter_mut().filter(|variable| variable.is_parameter) {
        if parameter.location == Location::Unavailable {
            let passed = slot.filter(|_| is_readable(&parameter.value_type));
            parameter.location =
                passed.map_or(Location::Unavailable, |slot| registers::argument(site.arch, slot));
        }
        slot = slot.zip(slots(&parameter.value_type, site.arch)).map(|(slot, taken)| slot + taken);
    }
    variables
}

/// On x86 the address for a large result comes before the arguments.
fn hidden_slots(site: &ProbeSite) -> usize {
    let in_registers = if site.arch == Arch::X86 { 0 } else { 16 };
    let is_large = |type_: &ValueType| type_.kind == ValueKind::Other && type_.size > in_registers;
    usize::from(site.arch != Arch::Aarch64 && site.returns.as_ref().is_some_and(is_large))
}

/// How many of the integer arguments' places a parameter takes, if its type tells.
fn slots(type_: &ValueType, arch: Arch) -> Option<usize> {
    match arch {
        Arch::X86 => Some(type_.size.div_ceil(4) as usize),
        _ if type_.kind == ValueKind::Float => Some(0),
        _ => (is_readable(type_) && type_.size <= 8).then_some(1),
    }
}

fn find(source: &str, site: &ProbeSite) -> Result<(Location, ValueType)> {
    let variables = variables_at(site);
    let located = |variable: &Variable| (variable.location, variable.value_type.clone());
    if let Some(variable) = variables.iter().find(|variable| variable.name == source) {
        return Ok(located(variable));
    }
    if let Some(position) = source.strip_prefix("arg").and_then(|n| n.parse::<u8>().ok()) {
        let Some(index) = usize::from(position).checked_sub(1) else {
            refuse!("positions start at arg1");
        };
        return match variables.iter().filter(|variable| variable.is_parameter).nth(index) {
            Some(parameter) => Ok(located(parameter)),
            None if site.is_entry => {
                Ok((registers::argument(site.arch, index), word(site.arch, ValueKind::Unsigned)))
            }
            None => refuse!("{source} is known only at the start of {}", site.function),
        };
    }
    if let Some((number, size)) = registers::parse(site.arch, source) {
        return Ok((Location::Register(number), integer(ValueKind::Unsigned, size)));
    }
    let names: Vec<_> = variables.iter().map(|variable| variable.name.as_str()).collect();
    let advice = match names.is_empty() {
        true => {
            "no debug information names any here, so use a position (arg1) or a register".into()
        }
        false => format!("{} has {}", site.function, names.join(", ")),
    };
    Err(Error::unknown("variable", source, &names, &advice))
}

/// The kernel's notation for `location`, if a probe can reach it.
fn notation(location: Location, site: &ProbeSite) -> Option<String> {
    let arch = site.arch;
    Some(match location {
        Location::Register(number) => format!("%{}", registers::name(arch, number)?),
        Location::Memory { register, offset } => {
            format!("{offset:+}(%{})", registers::name(arch, register)?)
        }
        Location::Static(address) => {
            // The kernel adds this to the site's address less the site's file offset.
            let offset = address.0.wrapping_sub(site.address.0).wrapping_add(site.file_offset.0);
            format!("@+{}", offset as i64)
        }
        Location::Constant(value) => format!("\\{value}"),
        Location::Unavailable => return None,
    })
}

/// How a value is recorded; `None` for what a probe cannot read.
fn field_kind(kind: ValueKind) -> Option<FieldKind> {
    match kind {
        ValueKind::Signed => Some(FieldKind::Signed),
        ValueKind::Unsigned => Some(FieldKind::Unsigned),
        ValueKind::Pointer => Some(FieldKind::Pointer),
        ValueKind::CString => Some(FieldKind::Text),
        ValueKind::Float | ValueKind::Other => None,
    }
}

fn is_readable(type_: &ValueType) -> bool {
    field_kind(type_.kind).is_some()
}

fn word(arch: Arch, kind: ValueKind) -> ValueType {
    integer(kind, registers::word_bytes(arch))
}

fn integer(kind: ValueKind, size: u32) -> ValueType {
    let letter = match kind {
        ValueKind::Signed => 's',
        ValueKind::Pointer => 'x',
        ValueKind::Unsigned | ValueKind::CString | ValueKind::Float | ValueKind::Other => 'u',
    };
    ValueType { name: format!("{letter}{}", size * 8), size, kind }
}

fn cast_type(cast: &str) -> Result<ValueType> {
    if cast == "string" {
        return Ok(ValueType { name: cast.to_owned(), ..integer(ValueKind::CString, 8) });
    }
    let kinds = [ValueKind::Unsigned, ValueKind::Signed, ValueKind::Pointer].into_iter();
    let mut types = kinds.flat_map(|kind| [1, 2, 4, 8].map(|size| integer(kind, size)));
    let unknown = || Error::new("a type is string, or one of u, s and x with 8, 16, 32 or 64");
    types.find(|type_| type_.name == cast).ok_or_else(unknown)
}

#[cfg(test)]
mod tests;
