//! Mutations that keep an input's lengths and offsets valid, so that the damage reaches past its
//! outermost parser.

use libfuzzer_sys::fuzzer_mutate;
use perfpipe_formats::limits::RECORD_BYTES;
use prost::encoding::{decode_varint, encode_varint};

const PREAMBLE_BYTES: usize = 12;
const BATCH: u8 = 3;

/// Pseudo-random choices.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u32) -> Self {
        Self(seed.into())
    }

    /// A number under `bound`, or 0.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        (self.0 >> 32) as usize % bound.max(1)
    }

    /// A number at or near an edge of some integer type.
    fn edge(&mut self) -> u64 {
        let edge = [0, 0, 0, 1 << 7, 1 << 15, 1 << 16, 1 << 31, 1 << 32, 1 << 63][self.below(9)];
        let reach = [1, 2, 40][self.below(3)];
        u64::wrapping_sub(edge + self.below(2 * reach) as u64, reach as u64)
    }
}

/// For binary files: changes a few bytes where they are.
pub fn words(input: &mut Vec<u8>, dice: &mut Dice) {
    let (size, at) = (1 << dice.below(4), dice.below(input.len()));
    let (start, end) = (at - at % size, input.len().min(at + 32));
    if dice.below(2) == 0 {
        let place = input[start..].iter_mut().take(size);
        place.zip(dice.edge().to_le_bytes()).for_each(|(byte, new)| *byte = new);
    } else {
        let mut window = input[start..end].to_vec();
        fuzzer_mutate(&mut window, end - start, end - start);
        input.splice(start..end, window);
    }
}

/// For text: replaces a number.
pub fn numbers(input: &mut Vec<u8>, dice: &mut Dice) {
    let from = dice.below(input.len());
    let start = from + input[from..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
    let end = start + input[start..].iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    let number = match dice.below(6) {
        0 => format!("{:x}", dice.edge()),
        1 => (dice.edge() as i64).to_string(),
        2 => ["1e308", "1e-320", "0.5", "inf", "NaN", "null"][dice.below(6)].to_owned(),
        _ => dice.edge().to_string(),
    };
    input.splice(start..end, number.bytes());
}

/// For Protocol Buffers: changes a field at any depth, or adds one, which overrides its namesake.
pub fn message(input: &mut Vec<u8>, dice: &mut Dice) {
    let nested = delimited_fields(input);
    if !nested.is_empty() && dice.below(2) == 0 {
        let [length_start, start, end] = nested[dice.below(nested.len())];
        let (mut inner, mut length) = (input[start..end].to_vec(), Vec::new());
        message(&mut inner, dice);
        encode_varint(inner.len() as u64, &mut length);
        input.splice(length_start..end, length.into_iter().chain(inner));
        return;
    }
    match dice.below(8) {
        0..5 => input.extend(number_field(dice)),
        5 | 6 if !input.is_empty() => words(input, dice),
        _ => {
            let size = input.len();
            input.resize(size + 16, 0);
            let size = fuzzer_mutate(input, size, size + 16);
            input.truncate(size);
        }
    }
}

fn number_field(dice: &mut Dice) -> Vec<u8> {
    let (tag, mut field) = (1 + dice.below(22).min(dice.below(22)) as u64, Vec::new());
    if dice.below(6) == 0 {
        encode_varint(tag << 3 | 1, &mut field);
        field.extend(dice.edge().to_le_bytes());
    } else {
        encode_varint(tag << 3, &mut field);
        encode_varint(dice.edge(), &mut field);
    }
    field
}

/// Where each length-delimited field has its length, its contents and its end.
fn delimited_fields(message: &[u8]) -> Vec<[usize; 3]> {
    let (mut rest, mut fields) = (message, Vec::new());
    while let Ok(key) = decode_varint(&mut rest) {
        let length_start = message.len() - rest.len();
        let length = match key & 7 {
            0 => decode_varint(&mut rest).map(|_| 0).ok(),
            1 => Some(8),
            2 => decode_varint(&mut rest).ok(),
            _ => None,
        };
        let Some(field) = length.and_then(|it| rest.split_off(..it as usize)) else { break };
        let end = message.len() - rest.len();
        fields.extend((key & 7 == 2).then_some([length_start, end - field.len(), end]));
    }
    fields
}

/// For streams: changes, repeats, moves or drops a record. Batches have checksums, so their
/// records are taken out of them.
pub fn records(input: &mut Vec<u8>, dice: &mut Dice) {
    let mut records = Vec::new();
    split(input.get(PREAMBLE_BYTES..).unwrap_or_default(), &mut records);
    if records.is_empty() {
        return;
    }
    let (one, other) = (dice.below(records.len()), dice.below(records.len()));
    match dice.below(12) {
        0 => drop(records.remove(one)),
        1 | 2 => records.insert(other, records[one].clone()),
        3 => records.swap(one, other),
        4 => records.insert(other, ([dice.below(73) as u8, 0], Vec::new())),
        5 => message(&mut records[0].1, dice),
        // A sum overflows only if several records are extreme.
        6..9 => {
            let (head, field) = (records[one].0, number_field(dice));
            let alike = records.iter_mut().filter(|it| it.0 == head).step_by(1 + dice.below(2));
            alike.for_each(|(_, payload)| payload.extend(&field));
        }
        _ => message(&mut records[one].1, dice),
    }
    input.truncate(PREAMBLE_BYTES);
    for (head, payload) in records {
        input.extend(head.into_iter().chain((payload.len() as u32).to_le_bytes()));
        input.extend_from_slice(&payload);
    }
}

/// Adds the kind, flags and payload of each whole record.
fn split(mut bytes: &[u8], records: &mut Vec<([u8; 2], Vec<u8>)>) {
    while let Some((&[kind, flags, a, b, c, d], mut rest)) = bytes.split_first_chunk()
        && let Some(payload) = rest.split_off(..u32::from_le_bytes([a, b, c, d]) as usize)
    {
        match (kind == BATCH).then(|| zstd::bulk::decompress(payload, RECORD_BYTES)) {
            Some(Ok(batch)) => split(&batch, records),
            _ => records.push(([kind, flags], payload.to_vec())),
        }
        bytes = rest;
    }
}
