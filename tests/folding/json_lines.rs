//! JSON Lines, out through jq or DuckDB and back.

use perfpipe_formats::named::{
    Access, Branch, DataAccess, FrameId, Item, Mode, ModuleId, Reader, StackEnd, State, Switch,
    Tables, ThreadId,
};
use perfpipe_formats::{Lost, Notice, Throttle, Total};

use crate::recording::{MS, Recording, START_NS, clock, off_cpu, read_event, read_fields, wait};
use crate::support::Scratch;

/// Two joined streams with every kind of record, and values that a careless encoding would change.
fn everything() -> Scratch {
    let mut recording = Recording::new(&[clock(1000), off_cpu(), read_event(), read_event()]);
    recording
        .add_with(1, "app;nap", wait(State::Blocked, 5 * MS))
        .add(3, "app;main+\"é\n;f@[kernel]");
    recording
        .add_with(1, "swapper", |sample| (sample.mode, sample.cpu) = (Mode::Idle.into(), None));
    for (event, path) in [(2, &b"/etc"[..]), (3, b"\xff\0junk")] {
        recording.add_with(1, "app;read", |sample| {
            (sample.event, sample.period, sample.is_32_bit) = (event, 1, true);
            sample.fields = read_fields(-1, u64::MAX - 1, path);
        });
    }
    let (from, to) = (recording.frame("a+b"), recording.frame("c@[jit]"));
    let data = DataAccess {
        address: u64::MAX - 2,
        source: 1 << 60 | 1,
        latency: 30,
        estimated: true,
        access: Access::ReadWrite.into(),
        size: 8,
        variable: recording.writer.string("counters").unwrap(),
        variable_offset: 8,
        module: 1,
        instruction: from,
    };
    recording.add_with(1, "app;f", |sample| {
        sample.branches =
            vec![Branch { from, to, flags: u64::MAX }, Branch { from: 0, to, flags: 0 }];
        (sample.data, sample.end, sample.time_ns) = (Some(data), StackEnd::CopyShort.into(), 7);
    });
    let (writer, time_ns) = (&mut recording.writer, START_NS + 1);
    writer.switch(&Switch { time_ns, thread: 1, cpu: 2, out: true, preempted: true }).unwrap();
    writer.lost(&Lost { time_ns, event: 0, count: 2, in_queue: true, side_band: false }).unwrap();
    writer.throttle(&Throttle { time_ns, event: 3 }).unwrap();
    writer
        .total(&Total { count: u64::MAX, enabled_ns: 2, running_ns: 1, ..Total::default() })
        .unwrap();
    writer.notice(&Notice { text: "a fallback".into() }).unwrap();
    let scratch = recording.saved();
    let mut other = Recording::on("beta", "1", &[clock(1000)]);
    other.add(2, "app;main");
    other.save(&scratch, "q");
    scratch.ok("cat q >> p");
    scratch
}

/// Every record, with its numbers replaced by what they stand for.
fn contents(bytes: &[u8]) -> Vec<String> {
    let (mut reader, mut all) = (Reader::new(bytes), Vec::new());
    while let Some((item, tables)) = reader.read().unwrap() {
        all.push(match item {
            Item::Start => format!("{:?}", tables.header()),
            Item::Switch(switch) => {
                format!("{:?}", (thread(switch.thread, tables), Switch { thread: 0, ..*switch }))
            }
            Item::Sample(sample) => {
                let mut rest = sample.clone();
                let take = std::mem::take;
                let mut ids: Vec<_> = tables.frames(take(&mut rest.stack)).collect();
                let mut names = vec![thread(take(&mut rest.thread), tables)];
                ids.extend(
                    rest.branches.iter_mut().flat_map(|b| [take(&mut b.from), take(&mut b.to)]),
                );
                if let Some(data) = &mut rest.data {
                    ids.push(take(&mut data.instruction));
                    names.push(tables.string(take(&mut data.variable)).to_owned());
                    names.push(module(take(&mut data.module), tables));
                }
                names.extend(ids.into_iter().map(|id| frame(id, tables)));
                format!("{names:?} {rest:?}")
            }
            other => format!("{other:?}"),
        });
    }
    all
}

fn thread(id: ThreadId, tables: &Tables) -> String {
    let t = tables.thread(id);
    format!("{:?}", (t.pid, t.tid, tables.string(t.name), tables.string(t.process_name)))
}

fn module(id: ModuleId, tables: &Tables) -> String {
    let module = tables.module(id);
    format!("{:?}", (tables.module_name(id), &module.path, &module.build_id, module.kind))
}

fn frame(id: FrameId, tables: &Tables) -> String {
    let frame = tables.frame(id);
    let places = frame.locations.iter();
    let places = places.map(|at| (tables.string(at.function), tables.string(at.file), at.line));
    let code = (module(frame.module, tables), frame.address, frame.function_offset, frame.unnamed);
    format!("{code:?} {:?}", places.collect::<Vec<_>>())
}

#[test]
#[ignore = "needs jq"]
fn nothing_is_lost_when_jq_changes_nothing() {
    let scratch = everything();
    let original = contents(&scratch.read("p"));
    assert_eq!(original.len(), 21);
    for through in [
        "cat",
        "jq -c .",
        r#"sed -E 's/(":[0-9]{1,9})([,}])/\1.0\2/g'"#,
        "jq -cS 'walk(if type == \"number\" then . + 0 else . end)'",
        "sed 's/$/ \\r/; 1i# note\\n' | iconv -f UTF-8 -t UTF-16 | gzip",
    ] {
        scratch.ok(&format!("pconvert --to jsonl p | {through} | pconvert --from jsonl > back"));
        assert_eq!(contents(&scratch.read("back")), original, "{through}");
    }
}

#[test]
#[ignore = "needs root and jq"]
fn a_real_recording_survives_too() {
    let scratch = Scratch::new();
    scratch.ok(
        "$CC -o waits waits.c -pthread && pcollect -q --off-cpu --duration 0.2 -o raw -- ./waits",
    );
    scratch.ok("psym -q raw > p && pconvert --to jsonl p | jq -c . | pconvert --from jsonl > back");
    let resets = format!("{:?}", Item::Forget);
    let [p, back] = ["p", "back"].map(|name| contents(&scratch.read(name)));
    assert!(p.iter().any(|record| record.contains("wait_for_io")));
    assert!(p.iter().filter(|r| **r != resets).eq(back.iter().filter(|r| **r != resets)));
}

#[test]
#[ignore = "needs jq"]
fn samples_stand_alone_and_can_be_edited() {
    let scratch = everything();
    let through = |program: &str, flags: &str| {
        scratch.ok(&format!(
            "pconvert --to jsonl p | jq -c '{program}' | pconvert --from jsonl | pfold {flags}"
        ))
    };
    assert_eq!(through(r#"select(.type == "sample")"#, ""), scratch.ok("pfold p | tail -n +2"));
    assert_eq!(
        through(r#"select(.host == "beta" and .stack)"#, "--by label:rank"),
        "rank=1;main 2\n"
    );
    assert_eq!(through("select(.fields)", "--where fd=-1 --where path=/etc"), "app;read 1\n");
    assert_eq!(
        through("if .fields then .fields.fd = 9 else . end", "--where fd=9"),
        "app;read 2\n"
    );
    let renamed = r#"if .stack then .stack[].function |= "x" else . end"#;
    assert_eq!(through(renamed, "--host beta"), "app;x 2\n");
    let by_hand = r#"echo '{"stack": ["a", "b"], "period": 7}' | pconvert --from jsonl | pfold"#;
    assert_eq!(scratch.ok(by_hand), "a;b 7\n");
}

#[test]
#[ignore = "needs DuckDB"]
fn duckdb_queries_the_lines_and_writes_them_back() {
    let scratch = everything();
    scratch.ok("pconvert --to jsonl p > p.jsonl");
    let rows = scratch
        .ok("duckdb -csv -noheader -c \"select host, labels.rank, stack[-1].function, sum(period)
         from 'p.jsonl' where type = 'sample' and function = 'main' group by all\"");
    assert_eq!(rows, "beta,1,main,2000000\n");
    scratch.ok("duckdb -c \"copy (from 'p.jsonl' where type = 'sample') to 'out.jsonl'\"");
    assert_eq!(
        scratch.ok("pconvert --from jsonl out.jsonl | pfold"),
        scratch.ok("pfold p | tail -n +2")
    );
}

#[test]
fn a_bad_or_missing_line_is_named_and_the_stream_is_marked_as_cut() {
    let scratch = everything();
    for (edit, said) in [
        ("sed '3s/.$//'", "line 3: EOF"),
        (r#"sed '3s/"mode":"user"/"mode":"usr"/'"#, "`usr` is not one of user, kernel"),
        (r#"sed '3s/"type":"sample"/"type":"simple"/'"#, "line 3: unknown variant `simple`"),
        (r#"sed 's/"fd":-1/"fd":1e12/'"#, "the field `fd` does not fit"),
        ("sed '4,$d'", "no end line"),
    ] {
        let outcome =
            scratch.run(&format!("pconvert --to jsonl p | {edit} | pconvert --from jsonl > back"));
        assert!(outcome.status == 2 && outcome.stderr.contains(said), "{}", outcome.stderr);
        let folded = scratch.run("pfold back");
        assert!(folded.status == 2 && folded.stdout.contains("app;nap;[blocked] 5"), "{folded:?}");
    }
}
