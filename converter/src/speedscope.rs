//! Writes speedscope's format: one sampled profile for each thread, in the order of time.

use std::io::{self, Write};

use perfpipe_formats::Event;
use perfpipe_profile::{Numbering, Summary};
use serde::Serialize;
use serde_json::json;

use super::json_array::JsonArray;
use super::profile::{Lane, Profile};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

pub(crate) fn write(profile: &Profile, summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let (functions, by_label) = functions(profile);
    let (name, exporter) = (json!(profile.name(summary)), env!("CARGO_PKG_VERSION"));
    write!(out, r#"{{"$schema":"{SCHEMA}","name":{name},"exporter":"perfpipe@{exporter}","#)?;
    out.write_all(br#""activeProfileIndex":0,"shared":{"frames":"#)?;
    serde_json::to_writer(&mut *out, &functions)?;
    out.write_all(br#"},"profiles":["#)?;
    for (index, (lane, end)) in profile.lanes(summary).into_iter().enumerate() {
        let is_time = summary.measures[lane.1].unit == Event::NANOSECONDS;
        let unit = if is_time { "nanoseconds" } else { "none" };
        let name = json!(lane_name(profile, lane, summary));
        let comma = if index > 0 { "," } else { "" };
        write!(out, r#"{comma}{{"type":"sampled","name":{name},"unit":"{unit}","#)?;
        write_samples(profile, &by_label, lane, out)?;
        write!(out, r#""startValue":0,"endValue":{end}}}"#)?;
    }
    out.write_all(b"]}\n")
}

fn write_samples(
    Profile { tree, entries, .. }: &Profile,
    by_label: &[u32],
    lane: Lane,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut stack = Vec::<u32>::new();
    JsonArray::write(out, "samples", |samples| {
        entries.read(lane, |entry| {
            stack.clear();
            stack.extend(
                tree.ancestry(entry.stack).map(|node| by_label[tree.label_id(node) as usize]),
            );
            stack.reverse();
            samples.add(&stack)
        })
    })?;
    JsonArray::write(out, "weights", |weights| entries.read(lane, |it| weights.add(it.period)))
        .map(drop)
}

/// The functions, and that of each label. speedscope draws one box for each, and has room for one
/// line, which is the first that any sample was in.
fn functions(Profile { tree, .. }: &Profile) -> (Vec<Function<'_>>, Vec<u32>) {
    let (mut numbering, mut functions) = (Numbering::default(), Vec::new());
    // The root's label is in no stack.
    let mut by_label = vec![0];
    for (id, label) in (0..).zip(tree.labels()).skip(1) {
        let frame = label.frame();
        let line = (frame.line > 0).then_some(frame.line);
        let function = Function { name: frame.function, file: frame.file, line };
        let number = numbering.number((tree.binary_of(id), frame.function));
        match functions.get_mut(number as usize) {
            None => functions.push(function),
            Some(Function { line: Some(first), file, .. })
                if *file != frame.file || line.is_none_or(|line| line >= *first) => {}
            Some(first) => *first = function,
        }
        by_label.push(number);
    }
    (functions, by_label)
}

fn lane_name(profile: &Profile, lane: Lane, summary: &Summary) -> String {
    let thread = &profile.threads[lane.0];
    let ids =
        if thread.tid == 0 { String::new() } else { format!(" {}/{}", thread.pid, thread.tid) };
    format!("{}{ids}{}", profile.strings.get(thread.name), profile.qualifier(lane, summary))
}
