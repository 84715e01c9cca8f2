//! The typed fields of tracepoints and probes, and how to read one from a sample's bytes.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

/// Where one field lies in a sample's field bytes, and what it holds.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Field {
    /// The field's name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Its first byte.
    #[prost(uint32, tag = "2")]
    pub offset: u32,
    /// Its length. An inline field of length 0 runs to the end of the bytes.
    #[prost(uint32, tag = "3")]
    pub size: u32,
    /// How to read the bytes.
    #[prost(enumeration = "FieldKind", tag = "4")]
    pub kind: i32,
    /// Whether the bytes are the value or say where it is.
    #[prost(enumeration = "FieldPlace", tag = "5")]
    pub place: i32,
    /// The length of one element if the field is an array of numbers, otherwise 0.
    #[prost(uint32, tag = "6")]
    pub element_size: u32,
    /// The type as the source declares it, for display.
    #[prost(string, tag = "7")]
    pub declared_type: String,
}

/// How to read a field's bytes. Numbers are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
#[non_exhaustive]
pub enum FieldKind {
    /// An unsigned integer.
    Unsigned = 0,
    /// A two's complement integer.
    Signed = 1,
    /// An unsigned integer that is shown in hexadecimal.
    Pointer = 2,
    /// Text that ends at the first zero byte.
    Text = 3,
}

/// Where a field's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
#[non_exhaustive]
pub enum FieldPlace {
    /// In the field.
    Inline = 0,
    /// At the 16-bit offset, and of the 16-bit length, that the field holds: `__data_loc`.
    Absolute = 1,
    /// The same, with the offset counted from the field's end: `__rel_loc`.
    Relative = 2,
}

/// The value of a field in one sample.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value<'a> {
    /// See [`FieldKind::Unsigned`].
    Unsigned(u64),
    /// See [`FieldKind::Signed`].
    Signed(i64),
    /// See [`FieldKind::Pointer`].
    Pointer(u64),
    /// Text as the kernel recorded it; it may hold control characters.
    Text(Cow<'a, str>),
    /// An array of numbers.
    Array(Vec<Value<'static>>),
}

impl Field {
    /// Reads this field, or gives `None` if it does not lie within `bytes`.
    pub fn read<'a>(&self, bytes: &'a [u8]) -> Option<Value<'a>> {
        let bytes = &bytes[self.locate(bytes)?];
        if self.kind() == FieldKind::Text {
            let end = memchr::memchr(0, bytes).unwrap_or(bytes.len());
            return Some(Value::Text(String::from_utf8_lossy(&bytes[..end])));
        }
        let element_size = match self.element_size as usize {
            0 if (1..=8).contains(&bytes.len()) => return Some(self.number(bytes)),
            size @ 1..=8 => size,
            _ => 1,
        };
        let elements = bytes.chunks_exact(element_size);
        Some(Value::Array(elements.map(|e| self.number(e)).collect()))
    }

    /// Where in `bytes` the value is, or `None` if it does not lie within them.
    pub fn locate(&self, bytes: &[u8]) -> Option<Range<usize>> {
        let offset = self.offset as usize;
        let located_from = |base: usize| {
            let word = u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize;
            Some((base + (word & 0xffff), word >> 16))
        };
        let (start, length) = match self.place() {
            FieldPlace::Inline if self.size == 0 => (offset, bytes.len().checked_sub(offset)?),
            FieldPlace::Inline => (offset, self.size as usize),
            FieldPlace::Absolute => located_from(0)?,
            FieldPlace::Relative => located_from(offset.checked_add(4)?)?,
        };
        Some(start..start.checked_add(length)?).filter(|range| range.end <= bytes.len())
    }

    fn number(&self, bytes: &[u8]) -> Value<'static> {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        let value = u64::from_le_bytes(word);
        let unused_bits = 64 - 8 * bytes.len() as u32;
        match self.kind() {
            FieldKind::Signed => Value::Signed((value << unused_bits) as i64 >> unused_bits),
            FieldKind::Pointer => Value::Pointer(value),
            FieldKind::Unsigned | FieldKind::Text => Value::Unsigned(value),
        }
    }
}

impl Value<'_> {
    /// The value as a number, if it is one.
    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Unsigned(value) | Self::Pointer(value) => Some(value.into()),
            Self::Signed(value) => Some(value.into()),
            Self::Text(_) | Self::Array(_) => None,
        }
    }

    /// The same value, no longer borrowed from a sample.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Unsigned(value) => Value::Unsigned(value),
            Self::Signed(value) => Value::Signed(value),
            Self::Pointer(value) => Value::Pointer(value),
            Self::Text(text) => Value::Text(Cow::Owned(text.into_owned())),
            Self::Array(elements) => Value::Array(elements),
        }
    }
}

/// Safe for a terminal: control characters in text are replaced.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(value) => write!(f, "{value}"),
            Self::Signed(value) => write!(f, "{value}"),
            Self::Pointer(value) => write!(f, "{value:#x}"),
            Self::Text(text) => f.write_str(&crate::text::printable(text)),
            Self::Array(elements) => {
                let elements: Vec<_> = elements.iter().map(Value::to_string).collect();
                write!(f, "[{}]", elements.join(","))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(offset: u32, size: u32, kind: FieldKind, place: FieldPlace) -> Field {
        Field { offset, size, kind: kind.into(), place: place.into(), ..Field::default() }
    }

    #[test]
    fn short_signed_integers_are_extended() {
        let short = field(1, 2, FieldKind::Signed, FieldPlace::Inline);
        assert_eq!(short.read(&[0, 0xfe, 0xff]), Some(Value::Signed(-2)));
        assert_eq!(short.read(&[0, 0xfe]), None);
    }

    #[test]
    fn located_text_counts_from_the_start_or_from_the_field() {
        let bytes = b"\x01\x00\x03\x00xab\0";
        let relative = field(0, 4, FieldKind::Text, FieldPlace::Relative);
        assert_eq!(relative.read(bytes), Some(Value::Text("ab".into())));
        let absolute = field(0, 4, FieldKind::Text, FieldPlace::Absolute);
        assert_eq!(absolute.read(b"\x04\x00\x04\x00xab\0"), Some(Value::Text("xab".into())));
        assert_eq!(absolute.read(b"\x04\x00\x09\x00xab\0"), None);
    }

    #[test]
    fn arrays_split_into_elements() {
        let array =
            Field { element_size: 2, ..field(0, 4, FieldKind::Unsigned, FieldPlace::Inline) };
        assert_eq!(array.read(&[1, 0, 0, 1]).unwrap().to_string(), "[1,256]");
    }
}
