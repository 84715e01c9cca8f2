//! Each case spells out the words of a record as the kernel lays them out.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::layout::field::*;
use super::*;
use crate::Arch;
use crate::raw::{Branch, Mode, Sample};

const INHERIT: u64 = 1 << 1;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const BUILD_ID: u64 = 1 << 34;
const TASK: u64 = 11 << 32 | 10;

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn layout(sample_type: u64, read_format: u64, flags: u64, branch_type: u64) -> Layout {
    let sp_and_ip = 0b11 << 7;
    let attr = [0, 0, 500, sample_type, read_format, flags, 0, 0, 0, branch_type, sp_and_ip];
    Layout::new(&bytes(&attr), Some(Arch::X86_64))
}

fn record(kind: u32, misc: u16, body: &[u64]) -> Vec<u8> {
    let size = 8 * (body.len() as u64 + 1);
    bytes(&[&[size << 48 | u64::from(misc) << 32 | u64::from(kind)], body].concat())
}

fn sample_of(record: Record) -> Sample {
    let Record::Sample(sample) = record else { panic!("{record:?}") };
    *sample
}

#[test]
fn a_sample_with_every_field() {
    let (times_and_id, index_and_counters) = (0b111, 1 << 17 | 1 << 19);
    let all = (IDENTIFIER << 1) - 1 - WEIGHT + WEIGHT_STRUCT;
    let parser = Parser::new(vec![layout(all, times_and_id, 0, index_and_counters)]);
    let body: &[&[u64]] = &[
        &[5, 0x40, TASK, 99, 0xda7a, 5, 6, 3, 1000],
        &[77, 1, 1, 5],
        &[5, -128i64 as u64, 0xf1, -512i64 as u64, 0x41, u64::MAX],
        &[0xaabb_ccdd << 32 | 4],
        &[1, 0, 0x50, 0x60, 2, 9],
        &[2, 0x7000, 0x41],
        &[32, 0x1111, 0x2222, 0, 0, 8],
        &[9 << 32 | 35, 0x142],
    ];
    let (whole, mut compact) = (record(SAMPLE, 1 | 1 << 14, &body.concat()), Vec::new());
    parser.compact(&whole, &mut compact);
    assert_eq!((compact.len(), parser.parse(&compact)), (whole.len() - 16, parser.parse(&whole)));
    let parsed = parser.parse(&whole).unwrap().unwrap();
    let sample = sample_of(parsed.record);
    assert_eq!((sample.pid, sample.tid, sample.cpu, sample.time_ns), (10, 11, Some(3), 99));
    assert_eq!((sample.mode(), sample.exact_ip, sample.period), (Mode::Kernel, true, 1000));
    assert_eq!(
        (&sample.kernel_chain[..], &sample.user_chain[..]),
        (&[0xf1][..], &[0x41, u64::MAX][..])
    );
    assert_eq!((sample.readings[0].delta, &sample.fields[..]), (77, &[0xdd, 0xcc, 0xbb, 0xaa][..]));
    assert_eq!(sample.branches, [Branch { from: 0x50, to: 0x60, flags: 2 }]);
    assert_eq!(
        (sample.stack[0].address, &sample.stack[0].bytes[..]),
        (0x7000, &bytes(&[0x1111])[..])
    );
    assert!(!sample.stack_full);
    assert_eq!((sample.data_address, sample.latency, sample.data_source), (0xda7a, 35, 0x142));
}

#[test]
fn a_guest_sample_has_no_registers_and_takes_the_fixed_period() {
    let parser = Parser::new(vec![layout(IP | REGS_USER | STACK_USER, 0, 0, 0)]);
    let sample = sample_of(parser.parse(&record(SAMPLE, 4, &[1, 0, 0])).unwrap().unwrap().record);
    assert_eq!((sample.mode(), sample.period, sample.register_mask), (Mode::Guest, 500, 0));
}

#[test]
fn inherited_groups_advance_for_each_thread() {
    let layout = layout(IDENTIFIER | TID | READ, 0b1100, INHERIT, 0);
    let mut parser = Parser::new(vec![layout.clone(), layout]);
    parser.add_id(5, 0);
    parser.add_id(6, 1);
    let mut deltas = Deltas::default();
    let mut advance = |tid: u64, total| {
        let bytes = record(SAMPLE, 2, &[5, tid << 32, 2, 0, 5, total, 6]);
        let reading = sample_of(deltas.apply(parser.parse(&bytes).unwrap().unwrap())).readings[1];
        (reading.event, reading.delta)
    };
    assert_eq!([advance(1, 30), advance(2, 50), advance(1, 37)], [(1, 30), (1, 50), (1, 7)]);
    assert_eq!(parser.parse(&record(SAMPLE, 2, &[7])), Err(Malformed::UnknownId(7)));
}

#[test]
fn a_build_id_is_trusted_only_if_it_was_asked_for() {
    let path = u64::from_le_bytes(*b"/bin/x\0\0");
    let body = [TASK, 0x1000, 0x2000, 0, 0xbeef << 32 | 2, 42, 0, 5, path, TASK, 99];
    let parse = |flags| {
        let parser = Parser::new(vec![layout(TID | TIME, 0, SAMPLE_ID_ALL | flags, 0)]);
        match parser.parse(&record(10, 2 | 1 << 14, &body)).unwrap().unwrap().record {
            Record::Mapping(m) => (m.time_ns, m.path, m.build_id, m.inode),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(parse(BUILD_ID), (99, b"/bin/x".to_vec(), vec![0xef, 0xbe], 0));
    assert_eq!(parse(0), (99, b"/bin/x".to_vec(), vec![], 42));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]

    #[test]
    fn no_record_panics_or_changes_when_compacted(
        attr in any::<[u64; 4]>(),
        (kind, misc) in (0u32..20, any::<u16>()),
        body in prop::collection::vec(prop_oneof![4 => 0u64..4, 1 => any::<u64>()], 0..40),
    ) {
        let parser = Parser::new(vec![layout(attr[0], attr[1], attr[2], attr[3])]);
        for kind in [kind, SAMPLE] {
            let (whole, mut compact) = (record(kind, misc, &body), Vec::new());
            parser.compact(&whole, &mut compact);
            prop_assert_eq!(parser.parse(&compact), parser.parse(&whole));
            if let Ok(Some(parsed)) = parser.parse(&whole) {
                Deltas::default().apply(parsed);
            }
        }
    }
}
