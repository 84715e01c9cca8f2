//! Writes the Firefox Profiler's processed format, in a version that it upgrades as it loads.
//!
//! Each table is an object of columns, and each thread has its own. fxprof-processed-profile writes
//! the same version, but has no way to give a frame its file, line or inline depth.

mod tables;

use std::io::{self, Write};

use perfpipe_profile::{Binary, Measure, Numbering, Summary};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use self::tables::{CATEGORIES, MARKER_TYPE, Tables, milliseconds, write_members};
use crate::profile::{Lane, Profile};

const FORMAT_VERSION: u32 = 55;

pub(crate) fn write(profile: &Profile, summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let libraries: Value = profile.tree.binaries().iter().map(library).collect();
    let meta = meta(profile, summary);
    write!(out, r#"{{"meta":{meta},"libs":{libraries},"pages":[],"counters":[],"threads":["#)?;
    let (mut ids, mut marked, mut tables) =
        (Ids::default(), FxHashSet::default(), Tables::new(profile));
    for (index, (lane, _)) in profile.lanes(summary).into_iter().enumerate() {
        out.write_all(if index > 0 { b",{" } else { b"{" })?;
        write_members(&identity(profile, lane, summary, &mut ids), out)?;
        tables.write_samples(lane, &summary.measures[lane.1], out)?;
        // A thread has a track for each measure, and its markers on the first.
        tables.write_markers(marked.insert(lane.0).then_some(lane.0), out)?;
        tables.write_definitions(out)?;
        out.write_all(b"}")?;
    }
    out.write_all(b"]}\n")
}

fn meta(profile: &Profile, summary: &Summary) -> Value {
    let main = summary.main_measure().map(|index| &summary.measures[index]);
    let interval_ns = main.and_then(Measure::interval_ns).unwrap_or(1e6);
    let category =
        |(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]});
    let entry = |label, value: String| json!({"label": label, "format": "string", "value": value});
    let entries =
        [entry("Samples", summary.ledger.to_string()), entry("Hosts", summary.hosts.join(", "))];
    let field =
        |key, label| json!({"key": key, "label": label, "format": "string", "searchable": true});
    let marker = json!({
        "name": MARKER_TYPE,
        "display": ["marker-chart", "marker-table"],
        "chartLabel": "{marker.data.details}",
        "tableLabel": "{marker.name} {marker.data.details} {marker.data.result}",
        "fields": [field("details", "Details"), field("result", "Result")],
    });
    json!({
        "preprocessedProfileVersion": FORMAT_VERSION,
        "version": 24,
        "product": profile.name(summary),
        "importedFrom": "perfpipe",
        "interval": interval_ns / 1e6,
        "startTime": milliseconds(profile.span_ns.unwrap_or_default().0),
        "processType": 0,
        "categories": CATEGORIES.map(category),
        "markerSchema": [marker],
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
        "symbolicated": true,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "extra": [{"label": "Recording", "entries": entries}],
    })
}

fn library(Binary { name, path, build_id, .. }: &Binary) -> Value {
    json!({"name": name, "path": path, "debugName": name, "debugPath": path,
        "breakpadId": "", "codeId": build_id, "arch": null})
}

/// The viewer needs ids that are unique in the file. A repeated one gets a suffix, as in `12.1`.
#[derive(Default)]
struct Ids {
    origins_by_pid: FxHashMap<u32, Numbering<u32>>,
    lanes_by_tid: FxHashMap<u32, Numbering<Lane>>,
}

fn identity(profile: &Profile, lane: Lane, summary: &Summary, ids: &mut Ids) -> Value {
    let thread = &profile.threads[lane.0];
    let unique = |id, repeat| if repeat == 0 { format!("{id}") } else { format!("{id}.{repeat}") };
    let process_repeat = ids.origins_by_pid.entry(thread.pid).or_default().number(thread.origin);
    let thread_repeat = ids.lanes_by_tid.entry(thread.tid).or_default().number(lane);
    let qualified =
        |name| format!("{}{}", profile.strings.get(name), profile.qualifier(lane, summary));
    json!({
        "name": qualified(thread.name),
        "processName": qualified(thread.process_name),
        "pid": unique(thread.pid, process_repeat),
        "tid": unique(thread.tid, thread_repeat),
        "isMainThread": thread.pid == thread.tid && thread_repeat == 0,
        "processType": "default",
        "processStartupTime": 0,
        "processShutdownTime": null,
        "registerTime": 0,
        "unregisterTime": null,
        "pausedRanges": [],
    })
}
