use perfpipe_formats::raw::{
    Comm, Exit, Mapping, Reader, Record, Region, Sample, Source, Step, Writer,
};
use perfpipe_formats::{End, Error, Lost};
use proptest::prelude::*;

use crate::{header, record, seeded, with_records};

/// Memory of few distinct bytes at few addresses, so that successive copies overlap and match.
fn stack() -> impl Strategy<Value = Vec<Region>> {
    let bytes = prop::collection::vec(prop_oneof![30 => Just(0), 1 => any::<u8>()], 0..400);
    let base = prop_oneof![9 => Just(0x1000u64), 1 => Just(u64::MAX - 1700)];
    (base, prop::collection::vec((0..90u64, bytes), 0..4), any::<bool>()).prop_map(
        |(mut address, pieces, is_reversed)| {
            let mut regions = Vec::new();
            for (gap, bytes) in pieces {
                let Some(next) = address.checked_add(gap + bytes.len() as u64) else { break };
                regions.push(Region { address: address + gap, bytes: bytes.into() });
                address = next;
            }
            if is_reversed {
                regions.reverse();
            }
            regions
        },
    )
}

fn records() -> impl Strategy<Value = Vec<Record>> {
    let words = || prop::collection::vec(any::<u64>(), 0..5);
    let sample = (any::<u64>(), 0..2u32, 0..3u32, any::<Option<u32>>(), words(), words(), stack())
        .prop_map(|(time_ns, event, tid, cpu, kernel_chain, registers, stack)| {
            let sample = Sample { time_ns, event, tid, cpu, stack, ..Sample::default() };
            Record::Sample(Box::new(Sample { kernel_chain, registers, ..sample }))
        });
    let record = prop_oneof![
        8 => sample,
        1 => (0..3u32).prop_map(|tid| Record::Exit(Exit { tid, ..Exit::default() })),
        1 => any::<Vec<u8>>().prop_map(|name| Record::Comm(Comm { name, ..Comm::default() })),
        1 => any::<u64>().prop_map(|start| Record::Mapping(Mapping { start, ..Mapping::default() })),
        1 => any::<u64>().prop_map(|count| Record::Lost(Lost { count, ..Lost::default() })),
    ];
    prop::collection::vec(record, 0..24)
}

/// A stream with a batch for every three records.
fn write(records: &[Record]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), &header()).unwrap();
    for batch in records.chunks(3) {
        batch.iter().for_each(|record| writer.write(record.clone()).unwrap());
        writer.flush().unwrap();
    }
    writer.finish(&End::default()).unwrap()
}

/// Each stream's records, and what cut it.
fn read(bytes: &[u8]) -> Result<Vec<(Vec<Record>, String)>, Error> {
    let mut reader = Reader::new(bytes);
    let mut streams = Vec::new();
    while reader.open()?.is_some() {
        let mut records = Vec::new();
        let end = loop {
            match reader.step() {
                Step::Record(record) => records.push(record),
                Step::End(end) => break end,
            }
        };
        streams.push((records, end.cut));
    }
    Ok(streams)
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn joined_streams_come_back_as_written(first in records(), second in records()) {
        let joined = [write(&first), write(&second)].concat();
        prop_assert_eq!(read(&joined).unwrap(), [(first, String::new()), (second, String::new())]);
    }

    #[test]
    fn a_copy_is_right_whether_or_not_the_ones_before_it_are_still_held(
        copies in prop::collection::vec((0..6000u64, 0..3u64, 0..6000usize, 0..4u8), 1..40),
    ) {
        let mut memory = noise(6100);
        let copy = |&(start, end, change, _): &(u64, u64, usize, u8)| {
            memory[change] ^= 1;
            let bytes = memory[start as usize & !7..6001 + 24 * end as usize].to_vec().into();
            let stack = vec![Region { address: start & !7, bytes }];
            Record::Sample(Box::new(Sample { stack, ..Sample::default() }))
        };
        let records: Vec<_> = copies.iter().map(copy).collect();
        let stream = write(&records);
        let (mut reader, mut held) = (Reader::new(&stream[..]), Vec::new());
        reader.open().unwrap();
        for (record, (.., fate)) in records.into_iter().zip(&copies) {
            let (step, expected) = (reader.step(), Step::Record(record));
            prop_assert_eq!(&step, &expected);
            held.extend((*fate == 0).then_some((step, expected)));
        }
        prop_assert!(held.iter().all(|(step, expected)| step == expected));
    }

    #[test]
    fn a_cut_yields_every_whole_batch(records in records(), at: prop::sample::Index) {
        let whole = write(&records);
        let length = at.index(whole.len());
        let fits = |count: &usize| write(&records[..*count]).len() - 6 <= length;
        let mut batches = (0..=records.len()).filter(|count| count % 3 == 0 || *count == records.len());
        match (batches.rfind(fits), read(&whole[..length])) {
            (Some(count), Ok(streams)) => {
                prop_assert_eq!(&streams[0].0[..], &records[..count]);
                prop_assert!(streams[0].1.contains("stops"), "{}", streams[0].1);
            }
            (count, outcome) => prop_assert!(count.is_none() && outcome.is_err()),
        }
    }

    #[test]
    fn damage_to_a_batch_never_changes_a_record(
        records in records(), at: prop::sample::Index, bit in 0..8,
    ) {
        let mut bytes = write(&records);
        *at.get_mut(&mut bytes) ^= 1u8 << bit;
        for (found, _) in read(&bytes).unwrap_or_default() {
            let samples = found.iter().filter(|record| matches!(record, Record::Sample(_)));
            prop_assert!(samples.into_iter().all(|sample| records.contains(sample)));
        }
    }
}

fn sample_with(bytes: Vec<u8>, tid: u32) -> Record {
    let stack = vec![Region { address: 0x7000, bytes: bytes.into() }];
    Record::Sample(Box::new(Sample { tid, stack, ..Sample::default() }))
}

fn noise(length: usize) -> Vec<u8> {
    let states =
        std::iter::successors(Some(1u64), |x| Some(x.wrapping_mul(0x2545_f491_4f6c_dd1d) ^ 2));
    states.map(|state| (state >> 56) as u8).take(length).collect()
}

#[test]
fn an_unchanged_stack_costs_next_to_nothing() {
    let sample = sample_with(noise(60_000), 1);
    let (once, often) = (write(&vec![sample.clone(); 1]), write(&vec![sample; 31]));
    assert!(once.len() > 60_000 && often.len() - once.len() < 30 * 40);
}

#[test]
fn copies_past_the_writers_bound_are_dropped_on_both_sides() {
    let records: Vec<_> =
        (0..16).map(|tid| sample_with(vec![tid as u8; 4 << 20], tid % 14)).collect();
    assert!(read(&write(&records)).unwrap() == [(records, String::new())]);
}

#[test]
fn damage_among_batches_that_are_decompressed_ahead_ends_only_its_own_stream() {
    let records: Vec<_> = (0..30).map(|tid| sample_with(noise(20_000 + tid), tid as u32)).collect();
    let whole = write(&records);
    let mut damaged = whole.clone();
    damaged[whole.len() * 11 / 20] ^= 1;
    let streams = read(&[damaged, whole].concat()).unwrap();
    assert!(streams[0].0 == records[..15] && streams[0].1.contains("a batch is damaged"));
    assert!(streams[1] == (records, String::new()));
}

#[test]
fn a_stream_joined_after_a_cut_one_is_read() {
    let records = [sample_with(noise(5000), 1)];
    let whole = write(&records);
    for length in [whole.len() - 6, whole.len() / 2] {
        let streams = read(&[&whole[..length], &whole].concat()).unwrap();
        assert!(!streams[0].1.is_empty());
        assert_eq!(streams[1], (records.to_vec(), String::new()));
    }
}

#[test]
fn unknown_kinds_and_fields_are_skipped_unless_essential() {
    let exit_with_field_99 = record(19, 0, &[0x18, 5, 0x98, 0x06, 1]);
    let later = [record(120, 0, b"new"), exit_with_field_99, record(121, 1, b"")].concat();
    let (records, cut) = read(&with_records(&write(&[]), &later)).unwrap().remove(0);
    assert_eq!(records, [Record::Exit(Exit { tid: 5, ..Exit::default() })]);
    assert!(cut.contains("kind 121 needs a later perfpipe"), "{cut}");
}

#[test]
fn limits_are_enforced_before_allocating() {
    let empty_regions = record(16, 0, &[0x72, 0].repeat(1 << 20));
    let huge_run = record(16, 0, &[0x72, 7, 0x12, 5, 0xfe, 0xff, 0xff, 0xff, 0x7f]);
    for (bad, cause) in [
        (&[16, 0, 0xff, 0xff, 0xff, 0xff][..], "over the 16 MiB limit"),
        (&empty_regions, "entries"),
        (&huge_run, "over the size limit"),
        (&record(16, 0, &[0x10, 2]), "an event that the header lacks"),
    ] {
        let (_, cut) = read(&with_records(&write(&[]), bad)).unwrap().remove(0);
        assert!(cut.contains(cause), "{cut}");
    }
}

#[test]
fn other_input_is_refused_with_what_it_is() {
    let mut later = write(&[]);
    later[10] = 2;
    for (bytes, message) in [
        (&b""[..], "is empty"),
        (b"a;b 1\n", "not a perfpipe stream"),
        (b"\x89perfpipeN\x01\x00", "has been through psym already"),
        (&later, "format version 2"),
    ] {
        let error = read(bytes).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
