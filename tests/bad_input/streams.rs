//! Assembles streams byte by byte, as the project's writers would refuse to.

pub(crate) const STRING: u8 = 64;
pub(crate) const FRAME: u8 = 66;
pub(crate) const STACK: u8 = 67;
pub(crate) const NAMED_SAMPLE: u8 = 70;
pub(crate) const RAW_SAMPLE: u8 = 16;
pub(crate) const BATCH: u8 = 3;

pub(crate) fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// A field that holds a number.
pub(crate) fn number(tag: u64, value: u64) -> Vec<u8> {
    [varint(tag << 3), varint(value)].concat()
}

/// A field that holds bytes, text or other fields.
pub(crate) fn nested(tag: u64, bytes: &[u8]) -> Vec<u8> {
    [&varint(tag << 3 | 2), &varint(bytes.len() as u64), bytes].concat()
}

pub(crate) fn record(kind: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind, 0], &(payload.len() as u32).to_le_bytes()[..], payload].concat()
}

/// A whole stream with one event. `letter` is `R` for a raw one and `N` for a named one.
pub(crate) fn stream(letter: char, records: &[Vec<u8>]) -> Vec<u8> {
    let event = [nested(1, b"e"), nested(3, b"nanoseconds")].concat();
    let preamble = [b"\x89perfpipe", &[letter as u8, 1, 0][..]].concat();
    [preamble, record(1, &nested(5, &event)), records.concat(), record(2, &[])].concat()
}

/// Defines string 1 as `name`, frame 1 with that name `calls` times, and stacks of it up to `depth`.
pub(crate) fn definitions(name: &str, calls: usize, depth: usize) -> Vec<u8> {
    let frame = nested(4, &number(1, 1)).repeat(calls);
    let stacks = nested(2, &vec![1; depth]);
    [record(STRING, &nested(1, name.as_bytes())), record(FRAME, &frame), record(STACK, &stacks)]
        .concat()
}

pub(crate) fn named_sample(stack: usize) -> Vec<u8> {
    record(NAMED_SAMPLE, &[number(5, 1000), number(6, stack as u64)].concat())
}
