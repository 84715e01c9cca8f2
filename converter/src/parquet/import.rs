//! Makes named streams of a query's result: one for each host and set of labels.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use perfpipe_formats::folded::CUT_MARKER;
use perfpipe_formats::named::{Frame, FrameId, Sample, Thread};
use perfpipe_formats::{Event, EventKind, Header, Label};
use perfpipe_profile::{Marker, Measure, Numbering, slot};

use super::rows::Sums;
use super::table::RowKey;
use crate::builder::{Builder, Stream};
use crate::error::ImportError;

/// The file is read from its end, so it is held in memory.
const MOST_FILE_BYTES: u64 = 2 << 30;
/// A fleet has billions of samples. Past this many, each one here stands for several.
const MOST_SAMPLES: f64 = 1e6;

pub(crate) fn import(
    input: impl Read,
    builder: &mut Builder<impl Write>,
) -> Result<(), ImportError> {
    let mut file = Vec::new();
    if input.take(MOST_FILE_BYTES + 1).read_to_end(&mut file)? as u64 > MOST_FILE_BYTES {
        return Err(ImportError::Invalid(
            "it is over 2 GiB: add its rows up in a query".to_owned(),
        ));
    }
    // The library asserts some of what a damaged file can break. That is an error, with no backtrace.
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| {}));
    let sums = std::panic::catch_unwind(|| Sums::of(file.into()));
    std::panic::set_hook(hook);
    let sums = sums.unwrap_or_else(|_| Err(ImportError::Invalid("it is damaged".to_owned())))?;
    let mut streams = BTreeMap::<_, Vec<_>>::new();
    for (&key, &[weight, samples]) in &sums.rows {
        let ([host, .., unit], labels) = &sums.lanes[key.lane];
        let is_counted = !sums.has_samples && (unit.is_empty() || unit == Measure::SAMPLES);
        streams.entry((host, labels)).or_default().push((
            key,
            weight,
            if is_counted { weight } else { samples },
        ));
    }
    let samples: f64 = streams.values().flatten().map(|(.., samples)| *samples as f64).sum();
    if streams.is_empty() {
        builder.begin(&Header::default())?;
    }
    for ((host, labels), mut rows) in streams {
        rows.sort_unstable_by_key(|(key, ..)| (key.time_ns, *key));
        let mut events = Numbering::default();
        let indices: Vec<_> =
            rows.iter().map(|(key, ..)| events.number(event_of(key, &sums))).collect();
        let stream = builder.begin(&Header {
            host: host.clone(),
            labels: labels.iter().cloned().map(|(key, value)| Label { key, value }).collect(),
            events: events.values().iter().map(described).collect(),
            wall_start_ns: rows[0].0.time_ns,
            ..Header::default()
        })?;
        if samples > MOST_SAMPLES {
            stream.note(format!(
                "{samples} samples became about {MOST_SAMPLES}, with the same weights"
            ))?;
        }
        let mut known_frames = Vec::new();
        for (&(key, period, count), event) in rows.iter().zip(indices) {
            if sums.tree.name(key.stack) == CUT_MARKER {
                stream.note("a recording behind this result was cut off")?;
            } else if period > 0 {
                let frames = frames(&key, &sums, &mut known_frames, stream)?;
                let ([_, process, comm, cgroup, ..], _) = &sums.lanes[key.lane];
                let thread = Thread { cgroup: stream.writer.string(cgroup)?, ..Thread::default() };
                let thread = stream
                    .thread(thread, [if comm.is_empty() { process } else { comm }, process])?;
                stream.latest_ns = key.time_ns - rows[0].0.time_ns;
                let sample = Sample {
                    time_ns: stream.latest_ns,
                    event,
                    thread,
                    period,
                    ..Sample::default()
                };
                let count = (count as f64 * (MOST_SAMPLES / samples).min(1.0)).round() as u64;
                stream.add_counted(sample, &frames, count)?;
            }
        }
    }
    Ok(())
}

/// A row's event and unit. A gap in a recording of cycles is time, but belongs to that event.
fn event_of<'a>(key: &RowKey, sums: &'a Sums) -> (&'a str, &'a str) {
    let ([.., event, unit], _) = &sums.lanes[key.lane];
    let is_gap = Marker::named(sums.tree.name(key.stack)).and_then(Marker::gap).is_some();
    let has_cycles =
        || sums.lanes.values().iter().any(|([.., e, u], _)| e == event && u == Event::CYCLES);
    match (event.as_str(), unit.as_str()) {
        ("", Event::NANOSECONDS) => ("cpu-clock", Event::NANOSECONDS),
        ("", "") => (Measure::SAMPLES, Measure::SAMPLES),
        ("", unit) => (unit, unit),
        (event, "") => (event, Measure::SAMPLES),
        (event, Event::NANOSECONDS) if is_gap && event.contains("cycles") && has_cycles() => {
            (event, Event::CYCLES)
        }
        pair => pair,
    }
}

fn described(&(name, unit): &(&str, &str)) -> Event {
    let kind = if name == "off-cpu" { EventKind::OffCpu } else { EventKind::Counter };
    Event { name: name.to_owned(), unit: unit.to_owned(), kind: kind.into(), ..Event::default() }
}

/// The frames of a row, outermost first. `known` has the stream's frame for each label, or 0.
fn frames(
    key: &RowKey,
    sums: &Sums,
    known: &mut Vec<FrameId>,
    stream: &mut Stream<impl Write>,
) -> std::io::Result<Vec<FrameId>> {
    let mut frames = Vec::new();
    for node in
        sums.tree.ancestry(key.stack).filter(|&node| sums.tree.name(node) != Marker::NoStack.name())
    {
        let frame = slot(known, sums.tree.label_id(node));
        if *frame == 0 {
            let locations = vec![stream.location(sums.tree.name(node), "", 0)?];
            *frame = stream.frame(Frame { locations, ..Frame::default() })?;
        }
        frames.push(*frame);
    }
    frames.reverse();
    Ok(frames)
}
