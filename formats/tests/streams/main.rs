//! Both streams, through their writers and readers: round trips, cuts, joins and damage.

mod advice;
mod named;
mod raw;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn header() -> perfpipe_formats::Header {
    let event = |name: &str| perfpipe_formats::Event { name: name.into(), ..Default::default() };
    perfpipe_formats::Header { events: vec![event("one"), event("two")], ..Default::default() }
}

/// A record as `docs/wire-format.md` frames it.
fn record(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind, flags], &(payload.len() as u32).to_le_bytes()[..], payload].concat()
}

/// `stream`, which has an empty end record, with `records` put in before that.
fn with_records(stream: &[u8], records: &[u8]) -> Vec<u8> {
    let (body, end) = stream.split_at(stream.len() - 6);
    assert_eq!(end, record(2, 0, &[]));
    [body, records, end].concat()
}
