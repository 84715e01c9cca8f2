//! Writes the tables of one thread after another. A column that grows with the samples is written
//! as it is read.

use std::io::{self, Write};

use perfpipe_formats::named::ModuleKind;
use perfpipe_profile::{FrameKind, LabelId, Measure, NodeId, Numbering, Strings};
use serde::Serialize;
use serde_json::{Value, json};

use crate::json_array::JsonArray;
use crate::markers::{Phase, TimeMarker};
use crate::profile::{Entry, Lane, Profile};

pub(super) const MARKER_TYPE: &str = "Trace";
const LIBRARY_RESOURCE: u32 = 1;
pub(super) const CATEGORIES: [(&str, &str); 5] = [
    ("Other", "grey"),
    ("User", "yellow"),
    ("Kernel", "orange"),
    ("JIT", "green"),
    ("Script", "blue"),
];

/// The viewer merges the data of a call's start and end, so each has a key of its own.
#[derive(Serialize)]
struct MarkerData<'a> {
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a str>,
}

pub(super) fn milliseconds(ns: u64) -> f64 {
    ns as f64 / 1e6
}

/// Writes the members of `object`, each with a comma after it.
pub(super) fn write_members(object: &Value, out: &mut impl Write) -> io::Result<()> {
    let mut members = object.as_object().into_iter().flatten();
    members.try_for_each(|(key, value)| write!(out, r#""{key}":{value},"#))
}

/// What the current thread refers to.
pub(super) struct Tables<'a> {
    profile: &'a Profile,
    start_ns: u64,
    strings: Strings,
    /// The node in each row of the stack table, and by node one more than its row, or 0.
    stacks: Vec<NodeId>,
    rows: Vec<u32>,
    frames: Numbering<LabelId>,
}

impl<'a> Tables<'a> {
    pub(super) fn new(profile: &'a Profile) -> Self {
        let (strings, stacks, frames) = Default::default();
        let (start_ns, rows) =
            (profile.span_ns.unwrap_or_default().0, vec![0; profile.tree.node_count()]);
        Self { profile, start_ns, strings, stacks, rows, frames }
    }

    fn row_of(&self, node: NodeId) -> Option<u32> {
        self.rows[node as usize].checked_sub(1)
    }

    fn stack(&mut self, node: NodeId) -> Option<u32> {
        let start = self.stacks.len();
        let new =
            self.profile.tree.ancestry(node).take_while(|&node| self.rows[node as usize] == 0);
        self.stacks.extend(new);
        self.stacks[start..].reverse();
        for (row, &node) in self.stacks.iter().enumerate().skip(start) {
            self.rows[node as usize] = row as u32 + 1;
        }
        self.row_of(node)
    }

    /// Weights are milliseconds where there are waits or gaps, which the viewer must not count as
    /// samples, and mean samples elsewhere.
    pub(super) fn write_samples(
        &mut self,
        lane: Lane,
        measure: &Measure,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let (entries, start_ns) = (&self.profile.entries, self.start_ns);
        let has_time = measure.is_time() || measure.is_timed_cycles();
        let weighs_time = has_time && (measure.has_waits || measure.has_gaps);
        let weight = |entry: &Entry| match weighs_time {
            true => milliseconds(entry.duration_ns),
            false => entry.period as f64 / measure.mean_period(),
        };
        let time = |entry: &Entry| milliseconds(entry.time_ns.saturating_sub(start_ns));
        let cpu_ns = |entry: &Entry| if entry.is_wait { 0 } else { entry.duration_ns };
        out.write_all(br#""samples":{"#)?;
        let length = JsonArray::write(out, "stack", |all| {
            entries.read(lane, |it| all.add(self.stack(it.stack)))
        })?;
        JsonArray::write(out, "time", |all| entries.read(lane, |it| all.add(time(it))))?;
        JsonArray::write(out, "weight", |all| entries.read(lane, |it| all.add(weight(it))))?;
        if has_time {
            JsonArray::write(out, "threadCPUDelta", |all| {
                entries.read(lane, |it| all.add(cpu_ns(it)))
            })?;
        }
        let weight_type = if weighs_time { "tracing-ms" } else { "samples" };
        write!(out, r#""weightType":"{weight_type}","length":{length}}},"#)
    }

    /// Writes the markers of `thread`, or an empty table.
    pub(super) fn write_markers(
        &mut self,
        thread: Option<u32>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let (markers, start_ns) = (&self.profile.markers, self.start_ns);
        let each = |visit: &mut dyn FnMut(&TimeMarker) -> io::Result<()>| {
            thread.map_or(Ok(()), |thread| markers.read(thread, visit))
        };
        let since_ns = |it: &TimeMarker| it.time_ns.saturating_sub(start_ns);
        let start =
            |it: &TimeMarker| (it.phase() != Phase::End).then(|| milliseconds(since_ns(it)));
        let end = |it: &TimeMarker| {
            let has_end = matches!(it.phase(), Phase::Interval | Phase::End);
            has_end.then(|| milliseconds(since_ns(it).saturating_add(it.length_ns)))
        };
        out.write_all(br#""markers":{"#)?;
        let length = JsonArray::write(out, "name", |all| {
            each(&mut |it| all.add(self.strings.number(&it.name)))
        })?;
        JsonArray::write(out, "startTime", |all| each(&mut |it| all.add(start(it))))?;
        JsonArray::write(out, "endTime", |all| each(&mut |it| all.add(end(it))))?;
        JsonArray::write(out, "phase", |all| each(&mut |it| all.add(it.phase)))?;
        JsonArray::write(out, "category", |all| (0..length).try_for_each(|_| all.add(0)))?;
        JsonArray::write(out, "data", |all| {
            each(&mut |it| {
                let (is_end, text) = (it.phase() == Phase::End, it.text.as_str());
                let (details, result) = ((!is_end).then_some(text), is_end.then_some(text));
                all.add(MarkerData { r#type: MARKER_TYPE, details, result })
            })
        })?;
        write!(out, r#""length":{length}}},"#)
    }

    /// Writes the thread's last members, which are what it has referred to, and forgets that.
    pub(super) fn write_definitions(&mut self, out: &mut impl Write) -> io::Result<()> {
        let (tree, stacks) = (&self.profile.tree, std::mem::take(&mut self.stacks));
        out.write_all(br#""stackTable":{"#)?;
        JsonArray::write(out, "prefix", |all| {
            stacks.iter().try_for_each(|&node| all.add(self.row_of(tree.parent(node))))
        })?;
        JsonArray::write(out, "frame", |all| {
            stacks.iter().try_for_each(|&node| all.add(self.frames.number(tree.label_id(node))))
        })?;
        write!(out, r#""length":{}}},"#, stacks.len())?;
        write_members(&self.small_tables(), out)?;
        out.write_all(br#""stringArray":"#)?;
        serde_json::to_writer(out, &self.strings.iter().collect::<Vec<_>>())?;
        stacks.into_iter().for_each(|node| self.rows[node as usize] = 0);
        (self.strings, self.frames) = Default::default();
        Ok(())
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
