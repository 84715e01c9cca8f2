//! Feeds every view streams that are well formed but make no sense.

use perfpipe_formats::named::{DataAccess, Frame, Location, Sample, Switch, Thread, Writer};
use perfpipe_formats::{End, Event, EventKind, Field, FieldKind, Header};
use perfpipe_profile::{Filter, Scan};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::table::{Format, Style};

fn header() -> Header {
    let numbers = ["id", "ret", "retval", "pid", "prev_pid", "prev_state", "next_pid", "next_comm"];
    let field = |(index, name): (u32, &str)| Field {
        name: name.into(),
        offset: index % 2 * 8,
        size: 8,
        kind: FieldKind::Signed.into(),
        ..Field::default()
    };
    let event = |(name, kind): (&str, EventKind)| Event {
        name: name.into(),
        kind: kind.into(),
        unit: Event::EVENTS.into(),
        period: 1,
        estimates_data_address: true,
        fields: (0..).zip(numbers).map(field).collect(),
        ..Event::default()
    };
    let events = [
        ("raw_syscalls:sys_enter", EventKind::Tracepoint),
        ("raw_syscalls:sys_exit", EventKind::Tracepoint),
        ("sched:sched_switch", EventKind::Tracepoint),
        ("sched:sched_waking", EventKind::Tracepoint),
        ("entry", EventKind::Uprobe),
        ("return", EventKind::Uretprobe),
    ];
    Header { arch: "x86_64".into(), events: events.map(event).into(), ..Header::default() }
}

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![0..4u64, u64::MAX - 2.., Just(1 << 63), any::<u64>()]
}

/// Each record is made of some small choices and some numbers.
fn stream(records: &[([u32; 4], [u64; 5])]) -> std::io::Result<Vec<u8>> {
    let mut writer = Writer::new(Vec::new(), &header())?;
    for &([event, tid, mode, depth], [time_ns, period, address, first, second]) in records {
        let thread = writer.thread(Thread { pid: tid / 2, tid, ..Thread::default() })?;
        let function = writer.string(["f", "g"][first as usize % 2])?;
        let locations = vec![Location { function, ..Location::default() }];
        let frame = Frame { address, function_offset: first, locations, ..Frame::default() };
        let frames = vec![writer.frame(frame)?; depth as usize];
        let stack = writer.stack(0, &frames)?;
        writer.switch(&Switch { time_ns, thread, cpu: mode, out: depth > 2, preempted: true })?;
        writer.sample(&Sample {
            time_ns,
            event,
            thread,
            period,
            stack,
            mode: mode as i32,
            end: depth as i32,
            fields: [first, second].map(u64::to_le_bytes).concat(),
            data: Some(DataAccess { address, size: second as u32, ..DataAccess::default() }),
            ..Sample::default()
        })?;
    }
    Ok(writer.finish(&End::default())?.0)
}

fn views() -> Vec<Box<dyn View>> {
    let keys = ["tid", "ret", "function", "line"].map(Key::named).to_vec();
    vec![
        Box::new(Account::default()),
        Box::new(Report::new(ReportOptions::default())),
        Box::new(Report::new(ReportOptions { keys, hierarchy: true, ..Default::default() })),
        Box::new(Tree::new(TreeOptions { bottom_up: true, ..Default::default() })),
        Box::new(Tree::new(TreeOptions { callers: Some("*".into()), ..Default::default() })),
        Box::new(Hist::new(HistOptions { by: vec![Key::named("id")], log2: true, sums: vec![] })),
        Box::new(Annotate::new("*", AnnotateOptions::default())),
        Box::new(Syscalls::new(Per::Thread)),
        Box::new(Latency::new(Per::All, false)),
        Box::new(Sched::new(Per::Process)),
        Box::new(C2c::default()),
    ]
}

proptest! {
    #![proptest_config(Config {
        cases: 64, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn no_stream_makes_a_view_panic_or_lose_count(
        records in prop::collection::vec(
            ([0..6u32, 0..4u32, 0..4u32, 0..5u32], prop::array::uniform5(number())),
            0..40,
        ),
    ) {
        let bytes = stream(&records).unwrap();
        for mut view in views() {
            let mut scan = Scan::new(&Filter::default());
            scan.read(bytes.as_slice(), &mut *view).unwrap();
            let summary = scan.finish();
            for format in [Format::Text, Format::Json, Format::Csv] {
                let Ok((table, coverage)) = view.table(&summary, format) else { continue };
                table.write(std::io::sink(), Style { format, width: Some(30), color: true }).unwrap();
                let mut json = Vec::new();
                coverage.table([]).write(&mut json, Style::plain(Format::Json)).unwrap();
                let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
                let parts = ["shown", "filtered", "unnamed", "guest", "idle"];
                let sum: u64 = parts.iter().filter_map(|part| json[part].as_u64()).sum();
                prop_assert_eq!(sum, records.len() as u64);
            }
        }
    }

    #[test]
    fn the_default_view_is_the_same_however_often_it_empties_its_tree(
        records in prop::collection::vec(
            ([0..6u32, 0..4u32, 0..4u32, 0..5u32], prop::array::uniform5(number())),
            0..40,
        ),
        max_nodes in 0..9usize,
        hierarchy: bool,
    ) {
        let bytes = stream(&records).unwrap();
        let keys = ["tid", "function"].map(Key::named).to_vec();
        let options = ReportOptions { keys, hierarchy, ..Default::default() };
        let print = |mut view: Report| {
            let mut scan = Scan::new(&Filter::default());
            scan.read(bytes.as_slice(), &mut view).unwrap();
            let (table, _) = view.table(&scan.finish(), Format::Json).ok()?;
            let mut json = Vec::new();
            table.write(&mut json, Style::plain(Format::Json)).unwrap();
            String::from_utf8(json).ok()
        };
        let whole = print(Report::new(options.clone()));
        prop_assert!(whole.is_some());
        prop_assert_eq!(print(Report::new(options).with_max_nodes(max_nodes)), whole);
    }
}
