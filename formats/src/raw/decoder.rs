//! Decodes samples, which are nearly all of a raw stream, faster than the derived code does: that
//! takes a list of addresses one at a time, and copies each stack difference.

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint};

use super::Sample;
use super::difference::Difference;
use crate::framing::{Damage, check_entries};

/// The sample without its regions, which are left in `payload` and added to `stack`.
pub(super) fn sample<'a>(
    mut payload: &'a [u8],
    stack: &mut Vec<Difference<'a>>,
) -> Result<Box<Sample>, Damage> {
    check_entries(payload)?;
    let mut sample = Box::<Sample>::default();
    while !payload.is_empty() {
        let (tag, wire_type) = decode_key(&mut payload)?;
        let list = match (tag, wire_type) {
            (9, WireType::LengthDelimited) => &mut sample.kernel_chain,
            (10, WireType::LengthDelimited) => &mut sample.user_chain,
            (12, WireType::LengthDelimited) => &mut sample.registers,
            (24, WireType::LengthDelimited) => &mut sample.script,
            (14, WireType::LengthDelimited) => {
                stack.push(region(delimited(&mut payload)?)?);
                continue;
            }
            _ => {
                sample.merge_field(tag, wire_type, &mut payload, DecodeContext::default())?;
                continue;
            }
        };
        let (words, []) = delimited(&mut payload)?.as_chunks() else { return Err(cut_short()) };
        list.extend(words.iter().map(|word| u64::from_le_bytes(*word)));
    }
    Ok(sample)
}

fn region(mut message: &[u8]) -> Result<Difference<'_>, Damage> {
    let (mut region, mut runs) = (super::Region::default(), &[][..]);
    while !message.is_empty() {
        match decode_key(&mut message)? {
            (2, WireType::LengthDelimited) => runs = delimited(&mut message)?,
            (tag, wire_type) => {
                region.merge_field(tag, wire_type, &mut message, DecodeContext::default())?;
            }
        }
    }
    Ok(Difference { address: region.address, runs })
}

fn delimited<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Damage> {
    let length = usize::try_from(decode_varint(bytes)?).unwrap_or(usize::MAX);
    bytes.split_off(..length).ok_or_else(cut_short)
}

fn cut_short() -> Damage {
    Damage::new("a record is malformed (a field is cut short)")
}
