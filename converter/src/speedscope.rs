//! Writes speedscope's format: one sampled profile for each thread, in the order of time.

use std::io::{self, Write};

use perfpipe_formats::Event;
use perfpipe_profile::{Numbering, Summary, slot};
use serde::Serialize;
use serde_json::json;

use super::profile::{Entry, Lane, Place, Profile, by_time, total};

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
    let (functions, by_frame) = functions(profile);
    let (name, exporter) = (json!(profile.name(summary)), env!("CARGO_PKG_VERSION"));
    write!(out, r#"{{"$schema":"{SCHEMA}","name":{name},"exporter":"perfpipe@{exporter}","#)?;
    out.write_all(br#""activeProfileIndex":0,"shared":{"frames":"#)?;
    serde_json::to_writer(&mut *out, &functions)?;
    out.write_all(br#"},"profiles":["#)?;
    for (index, (lane, entries)) in profile.lanes(summary).into_iter().enumerate() {
        let is_time = summary.measures[lane.1].unit == Event::NANOSECONDS;
        let unit = if is_time { "nanoseconds" } else { "none" };
        let (name, end) = (json!(lane_name(profile, lane, summary)), total(entries));
        let comma = if index > 0 { "," } else { "" };
        write!(out, r#"{comma}{{"type":"sampled","name":{name},"unit":"{unit}","#)?;
        write!(out, r#""startValue":0,"endValue":{end},"#)?;
        write_samples(profile, &by_frame, entries, out)?;
        out.write_all(b"}")?;
    }
    out.write_all(b"]}\n")
}

/// Each sample spells out its stack, so they are written one at a time.
fn write_samples(
    profile: &Profile,
    by_frame: &[Vec<u32>],
    entries: &[Entry],
    out: &mut impl Write,
) -> io::Result<()> {
    let (entries, mut stack) = (by_time(entries), Vec::<u32>::new());
    out.write_all(br#""samples":["#)?;
    for (index, entry) in entries.iter().enumerate() {
        let frames = profile.stacks.ancestry(entry.stack);
        stack.clear();
        stack.extend(frames.flat_map(|(_, frame)| by_frame[frame as usize].iter().rev()));
        stack.reverse();
        out.write_all(if index > 0 { b"," } else { b"" })?;
        serde_json::to_writer(&mut *out, &stack)?;
    }
    out.write_all(br#"],"weights":"#)?;
    Ok(serde_json::to_writer(out, &entries.iter().map(|entry| entry.period).collect::<Vec<_>>())?)
}

/// The functions, and those of each frame. speedscope draws one box for each, and has room for one
/// line, which is the first that any sample was in.
fn functions(profile: &Profile) -> (Vec<Function<'_>>, Vec<Vec<u32>>) {
    let (mut numbering, mut places) = (Numbering::default(), Vec::<Option<Place>>::new());
    let mut number = |module, place: Place| {
        let number = numbering.number((module, place.function));
        let first = slot(&mut places, number).get_or_insert(place);
        if first.line == 0 || place.file == first.file && (1..first.line).contains(&place.line) {
            *first = place;
        }
        number
    };
    let frames = profile.frames.values().iter();
    let by_frame = frames.map(|at| at.places.iter().map(|&p| number(at.module, p)).collect());
    let by_frame = by_frame.collect();
    let function = |place: Place| Function {
        name: profile.strings.get(place.function),
        file: profile.strings.get(place.file),
        line: (place.line > 0).then_some(place.line),
    };
    (places.into_iter().flatten().map(function).collect(), by_frame)
}

fn lane_name(profile: &Profile, lane: Lane, summary: &Summary) -> String {
    let thread = profile.threads.get(lane.0);
    let ids =
        if thread.tid == 0 { String::new() } else { format!(" {}/{}", thread.pid, thread.tid) };
    format!("{}{ids}{}", profile.strings.get(thread.name), profile.qualifier(lane, summary))
}
