//! `scripts/decode`, which follows docs/wire-format.md alone, agrees with the tools' own readers.

use perfpipe_formats::raw::{Reader, Record, Source, Step};
use serde_json::{Value, json};

use crate::support::{Folded, Scratch};

fn decode(scratch: &Scratch, file: &str, record: &str) -> Vec<Value> {
    let lines = scratch.ok(&format!("python3 $PROJECT/scripts/decode {file}"));
    let records = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.filter(|it| it["record"] == record).collect()
}

fn recording() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("pcollect --label job=7 -o run.raw -- /usr/bin/python3 parse.py 5");
    scratch
}

#[test]
#[ignore = "needs perf events and Python"]
fn it_rebuilds_the_same_stack_copies_from_a_raw_stream() {
    let scratch = recording();
    let header = &decode(&scratch, "run.raw", "Header")[0];
    let machine = ["host", "kernel", "arch"].map(|key| header[key].as_str().unwrap());
    assert_eq!(machine.join(" "), scratch.ok("uname -nrm").trim());
    assert_eq!(header["labels"], json!([{"key": "job", "value": "7"}]));
    assert_eq!(
        (&header["clock"], &header["events"][0]["frequency"]),
        (&json!("monotonic"), &json!(999))
    );
    assert_eq!(header["command_line"][6], "/usr/bin/python3");
    let now_s: u64 = scratch.ok("date +%s").trim().parse().unwrap();
    assert!(now_s.abs_diff(header["wall_start_ns"].as_u64().unwrap() / 1_000_000_000) < 600);

    let bytes = scratch.read("run.raw");
    let mut reader = Reader::new(&bytes[..]);
    reader.open().unwrap();
    let mut expected = Vec::new();
    while let Step::Record(record) = reader.step() {
        let Record::Sample(sample) = record else { continue };
        let regions = sample.stack.iter().map(|region| {
            let mut crc = flate2::Crc::new();
            crc.update(&region.bytes);
            json!({"address": region.address, "length": region.bytes.len(), "crc32": crc.sum()})
        });
        expected.push(json!([sample.time_ns, sample.registers, regions.collect::<Vec<_>>()]));
    }
    let decoded = decode(&scratch, "run.raw", "RawSample");
    let decoded = decoded.iter().map(|it| json!([it["time_ns"], it["registers"], it["stack"]]));
    assert!(expected.len() > 50 && decoded.eq(expected));
}

#[test]
#[ignore = "needs perf events and Python"]
fn it_finds_the_same_stacks_in_a_named_stream() {
    let scratch = recording();
    let Folded(mut folded) =
        scratch.folded("psym run.raw -o run.named && pfold --all-frames run.named");
    for sample in decode(&scratch, "run.named", "Sample") {
        let functions =
            sample["functions"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let names: Vec<_> = functions.collect();
        let is_same = |stack: &str| {
            stack.split(';').skip(1).filter(|it| *it != "[truncated]").eq(names.clone())
        };
        let line = folded.iter_mut().find(|(stack, weight)| *weight > 0 && is_same(stack));
        line.unwrap_or_else(|| panic!("pfold lacks {names:?}")).1 -= 1;
    }
    assert!(folded.len() > 20 && folded.iter().all(|(_, weight)| *weight == 0));
}

#[test]
#[ignore = "needs perf events and Python"]
fn it_reports_a_cut() {
    let outcome = recording().run("head -c -3 run.raw | python3 $PROJECT/scripts/decode");
    assert_eq!(outcome.status, 2);
    assert!(outcome.stdout.contains("RawSample") && outcome.stderr.contains("ends early"));
}
