//! Decodes payloads, which are Protocol Buffers messages, in bounded memory.

use prost::Message;

use super::Damage;
use crate::limits::NESTED_MESSAGES;

pub(crate) fn decode<M: Message + Default>(payload: &[u8]) -> Result<M, Damage> {
    let mut message = M::default();
    decode_into(&mut message, payload)?;
    Ok(message)
}

/// Adds the payload's fields to `message`, whose buffers are thereby reused.
pub(crate) fn decode_into(message: &mut impl Message, payload: &[u8]) -> Result<(), Damage> {
    check_entries(payload)?;
    Ok(message.merge(payload)?)
}

/// An empty nested message takes two bytes here and over a hundred in memory.
pub(crate) fn check_entries(payload: &[u8]) -> Result<(), Damage> {
    if payload.len() > 2 * NESTED_MESSAGES && count_delimited(payload, 2) > NESTED_MESSAGES {
        return Err(Damage::new(format!("a record has over {NESTED_MESSAGES} entries")));
    }
    Ok(())
}

/// Counts the length-delimited fields of a message down to `depth` levels, without a schema.
/// Plain bytes soon fail to parse as a message, and so add little.
fn count_delimited(mut bytes: &[u8], depth: u32) -> usize {
    use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
    let mut count = 0;
    while let Ok((tag, wire_type)) = decode_key(&mut bytes) {
        if wire_type != WireType::LengthDelimited {
            if skip_field(wire_type, tag, &mut bytes, DecodeContext::default()).is_err() {
                break;
            }
            continue;
        }
        let length = decode_varint(&mut bytes).unwrap_or(u64::MAX) as usize;
        let Some((nested, rest)) = bytes.split_at_checked(length) else { break };
        count += 1 + if depth > 1 { count_delimited(nested, depth - 1) } else { 0 };
        bytes = rest;
    }
    count
}
