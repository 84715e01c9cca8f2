//! What later versions of perf and the kernel write, and what simpleperf does.

use super::builder::*;
use super::tracing_data;
use crate::raw::Record;
use crate::{Event, EventKind, Value};

const CALLCHAIN: u64 = 1 << 5;
const PERIOD: u64 = 1 << 8;
const RAW: u64 = 1 << 10;
const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;

#[test]
fn a_build_id_is_believed_if_it_was_asked_for_or_can_be_nothing_else() {
    let mapping = |id, identity: [u64; 3]| {
        let body = [words(&[7, 0x1000, 0x100, 0]), words(&identity), words(&[0]), padded("/app")];
        side_band(10, USER | 1 << 14, &body.concat(), 0, id)
    };
    // As a device, this is 8:1; as a build id, it has eight bytes.
    let (ambiguous, no_device) = ([1 << 32 | 8, 99, 0], [0xabcd_ef01 << 32 | 20, 99, 99]);
    let records = [0, 1, 2].map(|id| mapping(id, ambiguous));
    let mut data = PerfData::new(0, &[&records[..], &[mapping(1, no_device)]].concat());
    data.attrs.push(attr(1, 9, BASIC));
    data.attrs[1][44] |= 1 << 2;
    let lengths = data.read().records.into_iter().map(|record| match record {
        Record::Mapping(mapping) => (mapping.build_id.len(), mapping.inode),
        other => panic!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(lengths), [(8, 0), (0, 99), (8, 0), (20, 0)]);
}

fn deferring_sample(tid: u64, time_ns: u64, cookie: u64) -> Vec<u8> {
    let chain = [4, CONTEXT_KERNEL, 0xf000, CONTEXT_USER_DEFERRED, cookie];
    record(9, 1, &words(&[&[1, 0xf000, tid << 32 | 7, time_ns][..], &chain].concat()))
}

fn deferred_chain(tid: u64, time_ns: u64, cookie: u64, chain: &[u64]) -> Vec<u8> {
    let body = [&[cookie, chain.len() as u64], chain, &[tid << 32 | 7, time_ns, 1]];
    record(22, USER, &words(&body.concat()))
}

pub(super) fn deferred() -> PerfData {
    let records = [
        deferring_sample(7, 10, 70),
        deferring_sample(8, 11, 80),
        ROUND.into(),
        deferring_sample(7, 12, 70),
        deferring_sample(9, 13, 90),
        ROUND.into(),
        deferring_sample(8, 14, 81),
        ROUND.into(),
        deferred_chain(8, 15, 81, &[0x81]),
        deferred_chain(9, 16, 89, &[0x89]),
        ROUND.into(),
        deferred_chain(7, 17, 70, &[0x71, 0x72]),
        deferred_chain(7, 17, 70, &[0x71, 0x72]),
    ];
    PerfData::new(CALLCHAIN, &records)
}

#[test]
fn a_deferred_chain_joins_its_samples_and_a_lost_one_is_marked() {
    let contents = deferred().read();
    assert_eq!(contents.times(), [10, 11, 12, 13, 14]);
    assert!(contents.samples().iter().all(|sample| sample.kernel_chain == [0xf000]));
    let chains = contents.samples().into_iter().map(|it| (&it.user_chain[..], it.user_chain_lost));
    let (whole, lost) = ((&[0x71, 0x72][..], false), (&[][..], true));
    assert_eq!(Vec::from_iter(chains), [whole, lost, whole, lost, (&[0x81], false)]);
}

/// The feature that names the events.
fn event_names(names: &[&str]) -> (u64, Vec<u8>) {
    let entries = names.iter().flat_map(|name| [vec![0; 4], string(name)].concat());
    (12, words(&[names.len() as u64]).into_iter().chain(entries).collect())
}

pub(super) fn off_cpu(sample_type: u64, waits: &[&[u64]]) -> PerfData {
    let exit = side_band(4, 0, &words(&[TASK, TASK, 0]), 9000, 1);
    let waits = waits.iter().map(|wait| record(9, USER, &words(&[&[2, 0], *wait].concat())));
    let mut data = PerfData::new(0, &[vec![sample(1000, &[]), exit], waits.collect()].concat());
    data.attrs.push(attr(1, 10, BASIC | PERIOD | sample_type));
    data.features.push(event_names(&["cycles:P", "offcpu-time"]));
    data
}

#[test]
fn perf_s_off_cpu_samples_are_whole_waits_within_the_recording() {
    let total = u64::MAX << 32;
    let in_fields = off_cpu(CALLCHAIN, &[&[TASK, total, 500, 3, CONTEXT_USER, 0x50, 0x60]]);
    // The words of the raw data start after its length of four bytes.
    let raw =
        [&60u32.to_le_bytes()[..], &words(&[TASK, 500, 3, CONTEXT_USER, 0x50, 0x60, 0]), &[0; 4]];
    let raw = raw.concat();
    let raw = Vec::from_iter(raw.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
    let in_raw_data = |time_ns| off_cpu(RAW, &[&[&[0, time_ns, 1][..], &raw].concat()]);
    for (data, start_ns) in
        [(in_fields, 1000), (in_raw_data(total), 1000), (in_raw_data(3000), 2500)]
    {
        let contents = data.read();
        let event = &contents.header.events[1];
        assert_eq!((event.kind(), &event.unit[..]), (EventKind::OffCpu, Event::NANOSECONDS));
        assert_eq!((contents.header.start_ns, contents.end.time_ns), (1000, 9000));
        let [Record::Sample(_), Record::Sample(wait)] = &contents.records[..] else { panic!() };
        assert_eq!((wait.tid, wait.time_ns, wait.period), (7, start_ns, 500));
        assert_eq!(
            (wait.ip, &wait.user_chain[..], wait.fields.len()),
            (0x50, &[0x50, 0x60][..], 0)
        );
    }
}

#[test]
fn the_cycles_of_each_kind_of_core_are_known_by_their_name() {
    let mut data = PerfData::new(0, &[sample(1, &[])]);
    data.attrs = vec![attr(8, 0x11, BASIC), attr(9, 0x11, BASIC), attr(10, 0x11, BASIC)];
    let names = ["armv8_cortex_a53/cycles/P", "armv9_cortex_x2/cpu_cycles/", "arm_dsu_0/cycles/"];
    data.features.push(event_names(&names));
    let units = data.read().header.events.into_iter().map(|event| event.unit);
    assert_eq!(Vec::from_iter(units), [Event::CYCLES, Event::CYCLES, Event::EVENTS]);
}

/// A tracepoint's formats in each of the forms that simpleperf has used, and a hit of a counter
/// that it has opened during the recording.
pub(super) fn by_simpleperf() -> [PerfData; 3] {
    let formats = tracing_data();
    let body = [&(formats.len() as u32).to_le_bytes()[..], &formats, &[0; 9]].concat();
    let own = record(32777, 0, &body);
    let split = own.chunks(50).flat_map(|part| record(32772, 0, part));
    let split = split.chain(record(32773, 0, &[])).collect();
    [record(66, 0, &body), own.clone(), split].map(|formats| {
        let late_id = record(32774, 0, &words(&[1, 1, 55]));
        let hit = record(9, USER, &words(&[55, 0, TASK, 6, 3 << 32 | 4]));
        let mut data = PerfData::new(0, &[formats, sample(5, &[]), late_id, hit]);
        data.attrs.push(attr(2, 42, BASIC | RAW));
        data
    })
}

#[test]
fn simpleperf_s_tracepoints_have_their_fields() {
    for data in by_simpleperf() {
        let contents = data.read();
        let (tick, hit) = (&contents.header.events[1], contents.samples()[1]);
        assert_eq!((&tick.name[..], hit.event), ("clock:tick", 1));
        assert_eq!(tick.fields[0].read(&hit.fields), Some(Value::Signed(3)));
    }
}
