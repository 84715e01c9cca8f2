use perfpipe_formats::named::{Frame, Item, Location, Reader, Sample, Writer, pack};
use perfpipe_formats::{End, Ledger};
use proptest::prelude::*;

use crate::{header, record, seeded, with_records};

/// A sample's time and function names, and whether the definitions are reset before it.
type Plan = Vec<(u64, Vec<String>, bool)>;

fn plan() -> impl Strategy<Value = Plan> {
    let names = prop::collection::vec(prop_oneof![5 => "[ab]", 1 => ".{1,9}"], 0..6);
    prop::collection::vec((any::<u64>(), names, prop::bool::weighted(0.1)), 0..20)
}

fn frame(writer: &mut Writer<Vec<u8>>, name: &str) -> Frame {
    let function = writer.string(name).unwrap();
    Frame { locations: vec![Location { function, file: 0, line: 0 }], ..Frame::default() }
}

fn write(plan: &Plan) -> (Vec<u8>, Ledger) {
    let mut writer = Writer::new(Vec::new(), &header()).unwrap();
    for &(time_ns, ref names, resets) in plan {
        if resets {
            writer.reset().unwrap();
        }
        let mut frames = Vec::new();
        for name in names {
            let frame = Frame { unnamed: name == "b", ..frame(&mut writer, name) };
            frames.push(writer.frame(frame).unwrap());
        }
        let stack = writer.stack(0, &frames).unwrap();
        let (mode, end) = ((time_ns % 4) as i32, (time_ns % 15) as i32);
        let (cpu, is_32_bit) = ([None, Some(0), Some(u32::MAX)][time_ns as usize % 3], end == 7);
        let sample = Sample { time_ns, stack, mode, end, cpu, is_32_bit, ..Sample::default() };
        writer.sample(&sample).unwrap();
    }
    writer.finish(&End::default()).unwrap()
}

fn drain(mut reader: Reader<&[u8]>) -> (Vec<(u64, Vec<String>)>, Ledger) {
    let mut samples = Vec::new();
    while let Ok(Some((item, tables))) = reader.read() {
        if let Item::Sample(sample) = item {
            let name = |id| tables.string(tables.frame(id).locations[0].function).to_owned();
            let mut names: Vec<_> = tables.frames(sample.stack).map(name).collect();
            names.reverse();
            samples.push((sample.time_ns, names));
        }
    }
    (samples, reader.ledger().clone())
}

fn whole_samples(bytes: &[u8]) -> Vec<Sample> {
    let (mut reader, mut samples) = (Reader::new(bytes), Vec::new());
    while let Some((item, _)) = reader.read().unwrap() {
        if let Item::Sample(sample) = item {
            samples.push(sample.clone());
        }
    }
    samples
}

fn packed(bytes: &[u8]) -> Vec<u8> {
    pack(bytes, Vec::new()).unwrap()
}

fn expected(plan: &Plan) -> Vec<(u64, Vec<String>)> {
    plan.iter().map(|(time_ns, names, _)| (*time_ns, names.clone())).collect()
}

fn adds_up(ledger: &Ledger) -> bool {
    ledger.samples == ledger.user + ledger.kernel + ledger.guest + ledger.idle
        && ledger.truncated == ledger.truncated_by_reason.values().sum::<u64>()
        && ledger.unnamed == ledger.unnamed_by_module.values().sum::<u64>()
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn samples_and_ledger_come_back_as_written(plan in plan()) {
        let (bytes, written) = write(&plan);
        let (samples, ledger) = drain(Reader::new(&bytes));
        prop_assert_eq!(samples, expected(&plan));
        prop_assert!(adds_up(&ledger) && ledger.samples == plan.len() as u64);
        prop_assert_eq!(ledger, written);
    }

    #[test]
    fn packing_changes_nothing_for_a_reader(plan in plan()) {
        let (bytes, written) = write(&plan);
        prop_assert_eq!(drain(Reader::new(&packed(&bytes))), (expected(&plan), written));
        prop_assert_eq!(whole_samples(&packed(&bytes)), whole_samples(&bytes));
        prop_assert!(pack(&bytes[..bytes.len() - 1], Vec::new()).is_err());
    }

    #[test]
    fn a_cut_yields_every_whole_sample(plan in plan(), at: prop::sample::Index) {
        let (bytes, _) = write(&plan);
        let length = at.index(bytes.len());
        let fits = |&count: &usize| write(&plan[..count].to_vec()).0.len() - 6 <= length;
        let (samples, ledger) = drain(Reader::new(&bytes[..length]));
        let count = (0..=plan.len()).rfind(fits);
        prop_assert_eq!(&samples[..], &expected(&plan)[..count.unwrap_or(0)]);
        prop_assert_eq!(ledger.cut.is_some(), count.is_some());
    }

    #[test]
    fn the_ledger_of_a_damaged_stream_adds_up(
        plan in plan(),
        is_packed: bool,
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let (bytes, _) = write(&plan);
        let mut bytes = if is_packed { packed(&bytes) } else { bytes };
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        let (samples, ledger) = drain(Reader::new(&bytes));
        prop_assert!(adds_up(&ledger) && ledger.samples == samples.len() as u64);
    }
}

#[test]
fn a_late_name_reaches_earlier_samples_unless_the_reader_is_live() {
    let mut writer = Writer::new(Vec::new(), &header()).unwrap();
    let unnamed = Frame { provisional: true, unnamed: true, ..frame(&mut writer, "[jit]") };
    let id = writer.frame(unnamed).unwrap();
    let stack = writer.stack(0, &[id]).unwrap();
    // Enough for the samples that are held back to go to disk.
    for time_ns in 0..100 {
        let fields = vec![0; 200_000 * (time_ns as usize % 2)];
        writer.sample(&Sample { time_ns, stack, fields, ..Sample::default() }).unwrap();
    }
    let named = frame(&mut writer, "hot");
    writer.rename(id, named).unwrap();
    let (bytes, _) = writer.finish(&End::default()).unwrap();

    let all = |name: &str| (0..100).map(|time| (time, vec![name.to_owned()])).collect::<Vec<_>>();
    let (samples, ledger) = drain(Reader::new(&bytes));
    assert_eq!((samples, ledger.unnamed), (all("hot"), 0));
    assert_eq!(drain(Reader::live(&bytes)).0, all("[jit]"));
    assert_eq!(drain(Reader::new(&packed(&bytes))).0, all("hot"));
}

#[test]
fn a_number_that_is_not_defined_cuts_the_stream() {
    let bytes = with_records(&write(&Vec::new()).0, &record(70, 0, &[0x30, 1]));
    let (samples, ledger) = drain(Reader::new(&bytes));
    assert!(samples.is_empty() && ledger.cut.unwrap().contains("not defined"));
}

#[test]
fn columns_of_different_lengths_cut_the_stream() {
    let bytes = with_records(&write(&Vec::new()).0, &record(72, 1, &[0x0a, 1, 2]));
    let (samples, ledger) = drain(Reader::new(&bytes));
    assert!(samples.is_empty() && ledger.cut.unwrap().contains("differ in length"));
}

#[test]
fn a_stack_that_is_written_again_keeps_its_number() {
    let mut writer = Writer::new(Vec::new(), &header()).unwrap();
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| {
        let frame = frame(&mut writer, name);
        writer.frame(frame).unwrap()
    });
    let stacks: [&[_]; 4] = [&[a, b, c], &[a, b], &[a, d], &[a, b, d]];
    let mut write = || stacks.map(|frames| writer.stack(0, frames).unwrap());
    assert_eq!([write(), write()], [[3, 2, 4, 5]; 2]);
}
