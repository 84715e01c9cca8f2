//! How integers, enumerations and labels are spelt.

use std::borrow::Cow;
use std::fmt;

use perfpipe_formats::Label;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

const GREATEST_SAFE: u128 = 1 << 53;

/// An integer: a JSON number where every reader keeps it exactly, and otherwise a string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Exact(pub(super) i128);

impl Exact {
    /// Decimal, or hexadecimal after `0x`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let hex = text.strip_prefix("0x").map(|digits| i128::from_str_radix(digits, 16));
        hex.unwrap_or_else(|| text.parse()).ok().map(Self)
    }
}

impl Serialize for Exact {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.unsigned_abs() <= GREATEST_SAFE {
            serializer.serialize_i64(self.0 as i64)
        } else {
            serializer.collect_str(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Exact {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0))
    }
}

impl Visitor<'_> for Exact {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an integer")
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        Ok(Self(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        Ok(Self(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self, E> {
        let whole = (value.fract() == 0.0).then_some(Self(value as i128));
        whole.ok_or_else(|| E::invalid_value(de::Unexpected::Float(value), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Self::parse(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

/// An integer spelt as an [`Exact`]. Null is 0.
pub(super) mod exact {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(
        n: &(impl Copy + Into<i128>),
        to: S,
    ) -> Result<S::Ok, S::Error> {
        Exact((*n).into()).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: TryFrom<i128> + Default>(
        from: D,
    ) -> Result<T, D::Error> {
        optional(from).map(Option::unwrap_or_default)
    }
}

/// Reads an [`Exact`] or null. Data frames turn 7 into 7.0 wherever a column has gaps.
pub(super) fn optional<'de, D: Deserializer<'de>, T: TryFrom<i128>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let narrow =
        |Exact(n)| T::try_from(n).map_err(|_| de::Error::custom(format!("{n} is out of range")));
    Option::deserialize(from)?.map(narrow).transpose()
}

/// A `u64` spelt as a string in hexadecimal.
pub(super) mod address {
    use super::*;

    pub(crate) use exact::deserialize;

    pub(crate) fn serialize<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{value:#x}"))
    }
}

/// A `u64` that is usually too large for a number, and so is always a string.
pub(super) mod digits {
    use super::*;

    pub(crate) use exact::deserialize;

    pub(crate) fn serialize<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(value)
    }
}

/// Labels spelt as one object.
pub(super) mod labels {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(all: &[Label], to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(all.iter().map(|label| (&label.key, &label.value)))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Label>, D::Error> {
        let label = |(key, value)| match value {
            Value::Null => None,
            Value::String(value) => Some(Label { key, value }),
            other => Some(Label { key, value: other.to_string() }),
        };
        Ok(or_default::<_, Map<_, _>>(from)?.into_iter().filter_map(label).collect())
    }
}

/// Null, which SQL tools write for a missing key, counts as missing.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Defines how the numbers of an enumeration are spelt. One that has no name stays a number.
macro_rules! spellings {
    ($($module:ident: $name_of:expr;)*) => {$(
        pub(super) mod $module {
            use super::*;

            pub(crate) fn serialize<S: Serializer>(n: &i32, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(&$name_of(*n).map_or_else(|| n.to_string().into(), Cow::from))
            }

            pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<i32, D::Error> {
                number_of(&or_default::<_, String>(from)?, $name_of).map_err(de::Error::custom)
            }
        }
    )*};
}

spellings! {
    mode: among("user kernel guest idle");
    state: among("cpu blocked runnable off-cpu");
    gap: among("none unsampled kernel lost");
    reason: among("other lock sleep disk network pipe poll child page_fault cpu");
    waker_kind: among("unknown thread other_task timer network disk device interrupt");
    access: among("unknown read write read_write");
    module_kind: among("user kernel jit script");
    field_kind: among("unsigned signed pointer text");
    field_place: among("inline absolute relative");
    call_graph: among("none frame_pointers kernel_copy bpf_copy lbr");
    event_kind: among("counter tracepoint breakpoint uprobe uretprobe kprobe kretprobe off_cpu");
    stack_end: stack_end_name;
}

fn among(names: &'static str) -> impl Fn(i32) -> Option<&'static str> {
    move |number| names.split(' ').nth(number.try_into().ok()?)
}

fn stack_end_name(number: i32) -> Option<&'static str> {
    perfpipe_formats::named::StackEnd::try_from(number).ok().map(|end| end.name())
}

fn number_of(name: &str, name_of: impl Fn(i32) -> Option<&'static str>) -> Result<i32, String> {
    let names = || (0..).map_while(&name_of);
    let number = names().position(|known| known == name || name.is_empty());
    number
        .map(|number| number as i32)
        .or_else(|| name.parse().ok())
        .ok_or_else(|| format!("`{name}` is not one of {}", names().collect::<Vec<_>>().join(", ")))
}
