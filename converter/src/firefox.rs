//! Writes the Firefox Profiler's processed format, in a version that it upgrades as it loads.
//!
//! Each table is an object of columns, and each thread has its own. fxprof-processed-profile writes
//! the same version, but has no way to give a frame its file, line or inline depth.

use std::io::{self, Write};

use perfpipe_formats::named::ModuleKind;
use perfpipe_profile::{Binary, FrameKind, LabelId, Measure, NodeId, Numbering, Strings, Summary};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::{Value, json};

use super::markers::{Phase, TimeMarker};
use super::profile::{Entry, Lane, Profile, by_time};

const FORMAT_VERSION: u32 = 55;
const MARKER_TYPE: &str = "Trace";
const LIBRARY_RESOURCE: u32 = 1;
const CATEGORIES: [(&str, &str); 5] = [
    ("Other", "grey"),
    ("User", "yellow"),
    ("Kernel", "orange"),
    ("JIT", "green"),
    ("Script", "blue"),
];

pub(crate) fn write(profile: &Profile, summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let libraries: Value = profile.tree.binaries().iter().map(library).collect();
    let meta = meta(profile, summary);
    write!(out, r#"{{"meta":{meta},"libs":{libraries},"pages":[],"counters":[],"threads":["#)?;
    let (mut ids, mut marked) = (Ids::default(), FxHashSet::default());
    for (index, (lane, entries)) in profile.lanes(summary).into_iter().enumerate() {
        let mut tables = Tables::new(profile);
        let samples = samples(&mut tables, entries, &summary.measures[lane.1]);
        // A thread has a track for each measure, and its markers on the first.
        let markers = profile.markers.get(&lane.0).filter(|_| marked.insert(lane.0));
        let thread = Thread {
            markers: tables.markers(markers.map_or(&[], Vec::as_slice)),
            identity: identity(profile, lane, summary, &mut ids),
            samples,
            small_tables: tables.small_tables(),
            stack_table: &tables.stacks,
            string_array: tables.strings.iter().collect(),
        };
        out.write_all(if index > 0 { b"," } else { b"" })?;
        serde_json::to_writer(&mut *out, &thread)?;
    }
    out.write_all(b"]}\n")
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Thread<'a> {
    #[serde(flatten)]
    identity: Value,
    samples: Samples,
    markers: Markers,
    #[serde(flatten)]
    small_tables: Value,
    stack_table: &'a StackTable,
    string_array: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Samples {
    length: usize,
    stack: Vec<Option<u32>>,
    time: Vec<f64>,
    weight: Vec<f64>,
    weight_type: &'static str,
    #[serde(rename = "threadCPUDelta", skip_serializing_if = "Option::is_none")]
    cpu_ns: Option<Vec<u64>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Markers {
    length: usize,
    name: Vec<u32>,
    start_time: Vec<Option<f64>>,
    end_time: Vec<Option<f64>>,
    phase: Vec<u8>,
    category: Vec<u8>,
    data: Vec<MarkerData>,
}

/// The viewer merges the data of a call's start and end, so each has a key of its own.
#[derive(Serialize)]
struct MarkerData {
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<u32>,
}

#[derive(Default, Serialize)]
struct StackTable {
    length: u32,
    prefix: Vec<Option<u32>>,
    frame: Vec<u32>,
}

fn meta(profile: &Profile, summary: &Summary) -> Value {
    let main = summary.main_measure().map(|index| &summary.measures[index]);
    let interval_ns = main.and_then(Measure::interval_ns).unwrap_or(1e6);
    let category =
        |(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]});
    let entry = |label, value: String| json!({"label": label, "format": "string", "value": value});
    let entries =
        [entry("Samples", summary.ledger.to_string()), entry("Hosts", summary.hosts.join(", "))];
    let field = |key, label| json!({"key": key, "label": label, "format": "unique-string", "searchable": true});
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

/// Weights are milliseconds where there are waits or gaps, which the viewer must not count as
/// samples, and mean samples elsewhere.
fn samples(tables: &mut Tables<'_>, entries: &[Entry], measure: &Measure) -> Samples {
    let entries = by_time(entries);
    let start_ns = tables.profile.span_ns.unwrap_or_default().0;
    let has_time = measure.is_time() || measure.is_timed_cycles();
    let weighs_time = has_time && (measure.has_waits || measure.has_gaps);
    let weight = |entry: &&Entry| match weighs_time {
        true => milliseconds(entry.duration_ns),
        false => entry.period as f64 / measure.mean_period(),
    };
    let cpu_ns = entries.iter().map(|entry| if entry.is_wait { 0 } else { entry.duration_ns });
    Samples {
        cpu_ns: has_time.then(|| cpu_ns.collect()),
        length: entries.len(),
        stack: entries.iter().map(|entry| tables.stack(entry.stack)).collect(),
        time: entries.iter().map(|e| milliseconds(e.time_ns.saturating_sub(start_ns))).collect(),
        weight: entries.iter().map(weight).collect(),
        weight_type: if weighs_time { "tracing-ms" } else { "samples" },
    }
}

fn milliseconds(ns: u64) -> f64 {
    ns as f64 / 1e6
}

/// The tables of one thread.
struct Tables<'a> {
    profile: &'a Profile,
    strings: Strings,
    stacks: StackTable,
    stack_rows: FxHashMap<NodeId, u32>,
    frames: Numbering<LabelId>,
}

impl<'a> Tables<'a> {
    fn new(profile: &'a Profile) -> Self {
        let (strings, stacks, stack_rows, frames) = Default::default();
        Self { profile, strings, stacks, stack_rows, frames }
    }

    fn stack(&mut self, node: NodeId) -> Option<u32> {
        let mut row = None;
        let new = self.profile.tree.ancestry(node).take_while(|node| {
            row = self.stack_rows.get(node).copied();
            row.is_none()
        });
        for node in new.collect::<Vec<_>>().into_iter().rev() {
            self.stacks.prefix.push(row.replace(self.stacks.length));
            self.stacks.frame.push(self.frames.number(self.profile.tree.label_id(node)));
            self.stack_rows.insert(node, self.stacks.length);
            self.stacks.length += 1;
        }
        row
    }

    fn markers(&mut self, markers: &[TimeMarker]) -> Markers {
        let start_ns = self.profile.span_ns.unwrap_or_default().0;
        let mut table = Markers { length: markers.len(), ..Markers::default() };
        for &TimeMarker { phase, time_ns, length_ns, name, text } in markers {
            let [name, text] =
                [name, text].map(|id| self.strings.number(self.profile.strings.get(id)));
            let since_ns = time_ns.saturating_sub(start_ns);
            let (is_end, has_end) =
                (phase == Phase::End, matches!(phase, Phase::Interval | Phase::End));
            table.name.push(name);
            table.start_time.push((!is_end).then(|| milliseconds(since_ns)));
            table.end_time.push(has_end.then(|| milliseconds(since_ns.saturating_add(length_ns))));
            table.phase.push(phase as u8);
            table.category.push(0);
            let (details, result) = ((!is_end).then_some(text), is_end.then_some(text));
            table.data.push(MarkerData { r#type: MARKER_TYPE, details, result });
        }
        table
    }

    /// The tables whose size follows the code that ran, and not the number of samples.
    fn small_tables(&mut self) -> Value {
        let (mut functions, mut resources) = (Numbering::default(), Numbering::default());
        let (mut frame_rows, mut function_rows) = (Vec::new(), Vec::new());
        let tree = &self.profile.tree;
        for &label in self.frames.values() {
            let (frame, binary) = (tree.label(label).frame(), tree.binary_of(label));
            let name = self.strings.number(frame.function);
            let number = functions.number((binary, name));
            if number as usize == function_rows.len() {
                let resource = binary.map_or(-1, |id| i64::from(resources.number(id)));
                let file = (!frame.file.is_empty()).then(|| self.strings.number(frame.file));
                function_rows.push(json!([name, resource, file, false, false]));
            }
            let address = u32::try_from(frame.address).ok().filter(|_| binary.is_some());
            let category = binary.map_or(0, |_| category(frame.kind));
            let line = (frame.line > 0).then_some(frame.line);
            let address = address.map_or(-1, i64::from);
            frame_rows.push(json!([number, address, frame.inline_depth, line, category, 0, 0]));
        }
        let resource = |&binary: &u32| {
            let name = self.strings.number(&tree.binaries()[binary as usize].name);
            json!([binary, name, LIBRARY_RESOURCE])
        };
        let resource_rows: Vec<_> = resources.values().iter().map(resource).collect();
        let frame_columns =
            "func address inlineDepth line category subcategory innerWindowID nativeSymbol column";
        let function_columns = "name resource fileName isJS relevantForJS lineNumber columnNumber";
        json!({
            "frameTable": table(frame_columns, &frame_rows),
            "funcTable": table(function_columns, &function_rows),
            "resourceTable": table("lib name type host", &resource_rows),
            "nativeSymbols": table("libIndex address name functionSize", &[]),
        })
    }
}

/// Turns rows into the named columns. Those past the end of a row are null.
fn table(columns: &str, rows: &[Value]) -> Value {
    let mut table = json!({"length": rows.len()});
    for (index, name) in columns.split(' ').enumerate() {
        table[name] = rows.iter().map(|row| row[index].clone()).collect();
    }
    table
}

/// The index in [`CATEGORIES`].
fn category(kind: FrameKind) -> usize {
    match kind {
        FrameKind::Marker(_) => 0,
        FrameKind::Code(ModuleKind::User) => 1,
        FrameKind::Code(ModuleKind::Kernel) => 2,
        FrameKind::Code(ModuleKind::Jit) => 3,
        FrameKind::Code(ModuleKind::Script) => 4,
    }
}
