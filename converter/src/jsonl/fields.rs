//! Turns the field bytes of a sample into JSON values, and back.

use perfpipe_formats::{Event, Field, FieldKind, FieldPlace, Value};
use serde_json::{Map, Value as Json, json};

use super::values::Exact;

/// A field's place is given in 16 bits.
const FIELD_BYTES: usize = u16::MAX as usize;
/// Fields that an event can have when its samples define them.
const FIELDS: usize = 256;

/// The fields that lie within `bytes`.
pub(super) fn decode(event: &Event, bytes: &[u8]) -> Map<String, Json> {
    let entry = |field: &Field| Some((field.name.clone(), to_json(&field.read(bytes)?)));
    event.fields.iter().filter_map(entry).collect()
}

fn to_json(value: &Value<'_>) -> Json {
    match value {
        Value::Unsigned(_) | Value::Signed(_) => json!(value.as_integer().map(Exact)),
        Value::Pointer(_) => json!(value.to_string()),
        Value::Text(text) => json!(text),
        Value::Array(elements) => elements.iter().map(to_json).collect(),
    }
}

/// Bytes in which the event's fields have these values. Null stands for no value.
pub(super) fn encode(event: &Event, values: &Map<String, Json>) -> Result<Vec<u8>, String> {
    let given = || {
        let pairs = event.fields.iter().filter_map(|field| Some((field, values.get(&field.name)?)));
        pairs.filter(|(_, value)| !value.is_null())
    };
    let end = |(field, _): (&Field, _)| field.offset as usize + field.size as usize;
    let mut bytes = vec![0; given().map(end).max().unwrap_or(0).min(FIELD_BYTES)];
    for (field, value) in given() {
        let misfit = || format!("the value of the field `{}` does not fit its type", field.name);
        place(field, &content(field, value).ok_or_else(misfit)?, &mut bytes).ok_or_else(misfit)?;
    }
    Ok(bytes)
}

fn content(field: &Field, value: &Json) -> Option<Vec<u8>> {
    let number = |value: &Json, size: u32| {
        let Exact(number) = serde::Deserialize::deserialize(value).ok()?;
        let bits = 8 * size.clamp(1, 8);
        let fits = (-(1 << (bits - 1))..1 << bits).contains(&number);
        fits.then(|| number.to_le_bytes()[..bits as usize / 8].to_vec())
    };
    match value {
        Json::String(text) if field.kind() == FieldKind::Text => Some(text.as_bytes().to_vec()),
        _ if field.kind() == FieldKind::Text => Some(value.to_string().into_bytes()),
        Json::Array(elements) => {
            let elements = elements.iter().map(|element| number(element, field.element_size));
            Some(elements.collect::<Option<Vec<_>>>()?.concat())
        }
        _ if field.place() == FieldPlace::Inline && field.size > 0 => number(value, field.size),
        _ => number(value, 8),
    }
}

fn place(field: &Field, content: &[u8], bytes: &mut Vec<u8>) -> Option<()> {
    let (offset, size) = (field.offset as usize, field.size as usize);
    let base = match field.place() {
        FieldPlace::Absolute => 0,
        FieldPlace::Relative => offset + 4,
        _ if size == 0 => {
            (offset + content.len() <= FIELD_BYTES).then_some(())?;
            bytes.resize(bytes.len().max(offset + content.len()), 0);
            bytes[offset..][..content.len()].copy_from_slice(content);
            return Some(());
        }
        _ => {
            bytes
                .get_mut(offset..offset + size)?
                .get_mut(..content.len())?
                .copy_from_slice(content);
            return Some(());
        }
    };
    let start = u16::try_from(bytes.len().checked_sub(base)?).ok()?;
    let word = [start, u16::try_from(content.len()).ok()?].map(u16::to_le_bytes);
    bytes.get_mut(offset..offset + 4)?.copy_from_slice(word.as_flattened());
    bytes.extend(content);
    Some(())
}

/// Whether `event` lacks a field for one of `values`.
pub(super) fn lacks_any(event: &Event, values: &Map<String, Json>) -> bool {
    values.iter().any(|(name, value)| !value.is_null() && event.field(name).is_none())
}

/// Adds the fields that `event` lacks, with the types that their values suggest.
pub(super) fn add_missing(event: &mut Event, values: &Map<String, Json>) -> Result<(), String> {
    for (name, value) in values {
        if value.is_null() || event.field(name).is_some() {
            continue;
        }
        if event.fields.len() >= FIELDS {
            return Err(format!("the event has over {FIELDS} fields"));
        }
        let integer = value.as_str().and_then(Exact::parse);
        let (kind, place, element_size) = match value {
            Json::String(text) if integer.is_some() && text.starts_with("0x") => {
                (FieldKind::Pointer, FieldPlace::Inline, 0)
            }
            Json::Number(number) if number.is_i64() => (FieldKind::Signed, FieldPlace::Inline, 0),
            Json::Array(_) => (FieldKind::Signed, FieldPlace::Absolute, 8),
            _ => (FieldKind::Text, FieldPlace::Absolute, 0),
        };
        let ends = event.fields.iter().map(|field| field.offset.saturating_add(field.size));
        event.fields.push(Field {
            name: name.clone(),
            offset: ends.max().unwrap_or(0),
            size: if place == FieldPlace::Inline { 8 } else { 4 },
            kind: kind.into(),
            place: place.into(),
            element_size,
            declared_type: String::new(),
        });
    }
    Ok(())
}
