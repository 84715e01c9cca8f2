//! Each case builds a small perf.data, among them those that need hardware to be recorded.

mod builder;
mod other_writers;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::sorter::Sorter;
use crate::raw::{Branch, Mode, Record};
use crate::{CallGraph, Value};
use builder::*;

#[test]
fn records_are_sorted_across_rounds() {
    let at = |time_ns| sample(time_ns, &[]);
    let records =
        [at(30), at(20), ROUND.into(), at(10), at(50), ROUND.into(), at(40), ROUND.into()];
    let contents = PerfData::new(0, &records).read();
    assert_eq!(contents.times(), [10, 20, 30, 40, 50]);
    assert_eq!((contents.header.start_ns, contents.end.time_ns), (10, 50));
}

#[test]
fn a_full_sorter_gives_up_its_oldest_and_counts_what_is_then_late() {
    let mut sorter = Sorter::new(3500);
    for time_ns in [40, 20, 50, 30] {
        sorter.push(time_ns, 1000, time_ns);
    }
    assert_eq!((sorter.pop().map(|it| it.0), sorter.pop(), sorter.late()), (Some(20), None, 0));
    sorter.push(10, 0, 10);
    assert_eq!(sorter.late(), 1);
}

#[test]
fn only_the_filled_part_of_a_stack_copy_is_kept() {
    let records =
        [stack_sample(3, 16, &[9]), stack_sample(1, 8192, &[8]), stack_sample(2, 0, &[7])];
    let contents = PerfData::new(STACK | 1 << 14, &records).read();
    assert_eq!(contents.header.events[0].call_graph(), CallGraph::KernelCopy);
    let [full, empty, short] = contents.samples()[..] else { panic!() };
    assert_eq!((full.stack[0].bytes.len(), full.stack_full, full.latency), (8192, true, 8));
    assert_eq!((empty.stack.len(), empty.stack_full, empty.latency), (0, false, 7));
    assert_eq!((short.stack[0].address, &short.stack[0].bytes[..]), (0x7000, &words(&[3, 4])[..]));
}

#[test]
fn branches_data_accesses_and_guests() {
    let address_branches_weight_source = 1 << 3 | 1 << 11 | 1 << 14 | 1 << 15;
    let mut in_guest = sample(2, &[0, 0, 0, 0]);
    in_guest[4] = 4;
    let guest_mapping = side_band(1, 5, &[words(&[7, 1, 1, 0]), padded("/guest")].concat(), 0, 0);
    let records = [sample(1, &[0xda7a, 1, 0x50, 0x60, 2, 35, 0x142]), in_guest, guest_mapping];
    let contents = PerfData::new(address_branches_weight_source, &records).read();
    let [Record::Sample(load), Record::Sample(guest)] = &contents.records[..] else { panic!() };
    assert_eq!((load.data_address, load.latency, load.data_source), (0xda7a, 35, 0x142));
    assert_eq!(load.branches, [Branch { from: 0x50, to: 0x60, flags: 2 }]);
    assert_eq!((load.mode(), guest.mode()), (Mode::User, Mode::Guest));
}

/// One zstd stream, cut into records anywhere, in the old form and in the padded one by turns.
fn compressed(records: &[u8]) -> Vec<Vec<u8>> {
    let packed = zstd::bulk::compress(records, 1).unwrap();
    let wrap = |(piece, index): (&[u8], u32)| match index % 2 {
        0 => record(81, 0, piece),
        _ => record(83, 0, &[&words(&[piece.len() as u64]), piece, &[0; 3]].concat()),
    };
    packed.chunks(101).zip(0..).map(wrap).collect()
}

#[test]
fn compressed_records_give_the_same() {
    let records: Vec<_> = (1..100).map(|time_ns| stack_sample(time_ns, 64, &[])).collect();
    let packed = PerfData::new(STACK, &compressed(&records.concat()));
    assert_eq!(packed.read(), PerfData::new(STACK, &records).read());
}

#[test]
fn a_loss_counts_once_and_a_stray_sample_is_one() {
    let report = side_band(2, 0, &words(&[2, 5]), 1, 2);
    let total = |misc, count| side_band(13, misc, &words(&[count]), 0, 1);
    let stray = record(9, USER, &words(&[99, 0x40, TASK, 2]));
    let mut data =
        PerfData::new(0, &[report, stray, total(0, 4), total(0, 3), total(1 << 15, 100)]);
    data.attrs.push(attr(1, 9, BASIC));
    let contents = data.read();
    let lost = contents.records.iter().filter_map(|record| match record {
        Record::Lost(lost) => Some((lost.event, lost.count)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(lost), [(0, 5), (0, 1), (0, 2)]);
    assert!(contents.header.events[1].internal);
}

#[test]
fn build_ids_join_mappings_and_the_kernel() {
    let entry = |mode, id: u8, path| {
        record(67, mode, &[&[0; 4][..], &[id; 16], &[0; 8], &padded(path)].concat())
    };
    let module = "/lib/modules/6/dm-mod.ko.xz";
    let mut data = PerfData::new(
        0,
        &[
            mapping(u32::MAX, [0xf000, 0x100, 0xf000], "[kernel.kallsyms]_text"),
            mapping(u32::MAX, [0xff00, 0x80, 0], module),
            mapping(7, [0x1000, 0x100, 0], "/app"),
            mapping(7, [0x2000, 0x100, 0], "/twice"),
        ],
    );
    let table = [
        (1, 1, "/boot/vmlinux"),
        (1, 2, module),
        (2, 3, "/app"),
        (2, 4, "/twice"),
        (2, 5, "/twice"),
    ];
    data.features.insert(0, (2, table.map(|(mode, id, path)| entry(mode, id, path)).concat()));
    let records = data.read().records;
    let [
        Record::KernelImage(kernel),
        Record::KernelImage(module),
        Record::Mapping(app),
        Record::Mapping(twice),
    ] = &records[..]
    else {
        panic!("{records:?}")
    };
    assert_eq!(
        (&kernel.anchor[..], kernel.address, &kernel.build_id[..]),
        ("_text", 0xf000, &[1; 16][..])
    );
    assert_eq!((&module.module[..], module.length, module.build_id[0]), ("dm_mod", 0x80, 2));
    assert_eq!(
        (app.build_id[0], app.missed, twice.build_id.len(), twice.missed),
        (3, false, 0, true)
    );
}

fn tracing_data() -> Vec<u8> {
    let format = "name: tick\nID: 42\nformat:\n\tfield:int n;\toffset:0;\tsize:4;\tsigned:1;\n";
    [
        &b"\x17\x08\x44tracing0.6\0\0\x08\0\x10\0\0header_page\0"[..],
        &words(&[0]),
        b"header_event\0",
        &words(&[0, 1 << 32]),
        b"clock\0\x01\0\0\0",
        &words(&[format.len() as u64]),
        format.as_bytes(),
    ]
    .concat()
}

fn traced() -> PerfData {
    let records = [
        stack_sample(5, 8, &[]),
        ROUND.into(),
        record(9, USER, &words(&[2, 0, TASK, 6, 3 << 32 | 4])),
    ];
    let mut data = PerfData::new(STACK, &records);
    data.attrs.push(attr(2, 42, BASIC | 1 << 10));
    data.features.splice(0..0, [(1, tracing_data()), (3, string("box"))]);
    data.features.push((17, [&1u32.to_le_bytes()[..], &string(""), &words(&[2 << 32])].concat()));
    data.features.push((29, words(&[1, 1000, 2])));
    data
}

#[test]
fn the_header_has_formats_groups_and_the_machine() {
    let contents = traced().read();
    let (header, tick) = (&contents.header, &contents.header.events[1]);
    assert_eq!(
        (&header.host[..], header.wall_start_ns, &header.events[0].name[..]),
        ("box", 1003, "cycles")
    );
    assert_eq!((&tick.name[..], tick.group), ("clock:tick", 1));
    assert_eq!(tick.fields[0].read(&contents.samples()[1].fields), Some(Value::Signed(3)));
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_records() {
    let (file, data_start) = (traced().file(), 104 + 2 * 120);
    let ends = [data_start + stack_sample(5, 8, &[]).len(), data_start + traced().data.len()];
    for length in (0..file.len()).filter(|length| !(500..8400).contains(length) || length % 97 == 0)
    {
        let Ok(contents) = read(from_file(&file[..length])) else {
            assert!(length < data_start, "{length}");
            continue;
        };
        assert_ne!(contents.end.cut, "", "{length}");
        assert_eq!(contents.times().len(), ends.partition_point(|&end| end <= length), "{length}");
    }
}

#[test]
fn a_file_that_perf_never_finished_is_read_to_its_end() {
    let mut file = PerfData { features: Vec::new(), ..traced() }.file();
    file[48..56].fill(0);
    let contents = read(from_file(&file)).unwrap();
    assert_eq!(contents.times(), [5, 6]);
    assert!(contents.end.cut.contains("has not finished"));
}

#[test]
fn joined_pipes_are_several_recordings() {
    let mut reader = from_pipe(&traced().pipe().repeat(2));
    let recordings = std::iter::from_fn(|| read_next(&mut reader).unwrap());
    assert_eq!(Vec::from_iter(recordings), [traced().read(), traced().read()]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 500, ..Config::default() })]

    #[test]
    fn no_damage_panics(
        form in 0..6,
        damage in prop::collection::vec((any::<bool>(), 0usize..700, prop_oneof![Just(0u8), Just(255), any::<u8>()]), 1..8),
    ) {
        let mut bytes = match form {
            0 => traced().file(),
            1 => traced().pipe(),
            2 => other_writers::deferred().pipe(),
            3 => other_writers::off_cpu(1 << 10, &[&[TASK, 5, 1, 28, 0, 0, 0]]).file(),
            4 => other_writers::by_simpleperf()[2].file(),
            _ => PerfData { data: compressed(&traced().data).concat(), ..traced() }.pipe(),
        };
        for (from_end, distance, byte) in damage {
            let distance = distance % bytes.len();
            let offset = if from_end { bytes.len() - 1 - distance } else { distance };
            bytes[offset] = byte;
        }
        if let Ok(contents) = read(from_file(&bytes)) {
            let events = contents.header.events.len() as u32;
            prop_assert!(contents.samples().iter().all(|sample| sample.event < events));
        }
    }
}
