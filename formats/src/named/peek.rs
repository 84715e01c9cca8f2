//! Reads the two ends of a named stream, and nothing between them.

use std::io::Read;

use crate::framing::{PREAMBLE_BYTES, RECORD_HEAD_BYTES, decode, kind};
use crate::limits::RECORD_BYTES;
use crate::{End, Header, InputKind};

/// The header that `input` starts with, if it is a named stream.
pub fn peek_header(mut input: impl Read) -> Option<Header> {
    let mut front = [0; PREAMBLE_BYTES + RECORD_HEAD_BYTES];
    input.read_exact(&mut front).ok()?;
    let [.., record, _, a, b, c, d] = front;
    let length = u32::from_le_bytes([a, b, c, d]) as usize;
    if InputKind::of(&front) != InputKind::Named || record != kind::HEADER || length > RECORD_BYTES
    {
        return None;
    }
    let mut payload = vec![0; length];
    input.read_exact(&mut payload).ok()?;
    decode(&payload).ok()
}

/// The end record that `tail`, the last bytes of a stream, ends with.
pub fn peek_end(tail: &[u8]) -> Option<End> {
    (0..tail.len()).rev().find_map(|start| {
        let (&[record, _, a, b, c, d], payload) = tail[start..].split_first_chunk()?;
        let is_end =
            record == kind::END && u32::from_le_bytes([a, b, c, d]) as usize == payload.len();
        is_end.then(|| decode(payload).ok())?
    })
}
