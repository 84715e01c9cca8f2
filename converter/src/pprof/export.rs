//! Writes a profile for pprof: a count of samples, and a column for each measure. Cycles are also
//! given as time, in a last column.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use perfpipe_formats::Event;
use perfpipe_profile::{Measure, Strings, Summary};
use prost::Message;

use super::locations::Locations;
use super::messages::{Label, SAMPLE_TAG, Sample, ValueType, key};
use crate::profile::Profile;

pub(crate) fn write(profile: &Profile, summary: &Summary, output: impl Write) -> io::Result<()> {
    let mut output = GzEncoder::new(output, Compression::new(3));
    let mut strings = profile.strings.clone();
    let lanes = profile.lanes(summary);
    let mut measures: Vec<_> = lanes.iter().map(|((_, measure), _)| *measure).collect();
    measures.dedup();
    measures.extend(summary.main_measure().filter(|_| lanes.is_empty()));
    let main = measures.first().map(|&index| &summary.measures[index]);
    // Where the periods are counts of samples already, a second column would say the same.
    let first_period = usize::from(main.is_none_or(|main| main.unit != Measure::SAMPLES));
    let has_time = measures.iter().any(|&index| summary.measures[index].is_time());
    let cycles = measures.iter().copied().find(|&index| summary.measures[index].is_timed_cycles());
    let cycles = cycles.filter(|_| !has_time);
    let mut locations = Locations::new(&profile.tree);
    let (mut sample, mut bytes) = (Sample::default(), Vec::new());
    for (lane @ (thread, measure), _) in lanes {
        let column = measures.iter().position(|&known| known == measure).unwrap_or_default();
        sample.labels = labels(profile, thread, &mut strings);
        sample.values = vec![0; first_period + measures.len() + usize::from(cycles.is_some())];
        profile.entries.read(lane, |entry| {
            sample.values[0] = if column == 0 { signed(entry.count) } else { 0 };
            sample.values[first_period + column] = signed(entry.period);
            if cycles == Some(measure) {
                sample.values[first_period + measures.len()] = signed(entry.duration_ns);
            }
            sample.locations.clear();
            locations.of_stack(entry.stack, &mut sample.locations);
            bytes.clear();
            prost::encoding::message::encode(SAMPLE_TAG, &sample, &mut bytes);
            output.write_all(&bytes)
        })?;
    }
    let mut definitions = locations.definitions(&mut strings);
    let count = ValueType { name: strings.number("samples"), unit: strings.number("count") };
    let periods = measures.iter().map(|&index| value_type(&summary.measures[index], &mut strings));
    definitions.sample_types = [count].into_iter().take(first_period).chain(periods).collect();
    definitions.sample_types.extend(cycles.map(|index| ValueType {
        name: strings.number(if summary.measures[index].has_waits { "wall" } else { "cpu" }),
        unit: strings.number(Event::NANOSECONDS),
    }));
    definitions.period_type = definitions.sample_types.get(first_period).copied();
    definitions.default_sample_type = definitions.period_type.unwrap_or(count).name;
    definitions.period = main.map_or(1, |main| main.mean_period().round() as u64);
    let (start, end) = profile.span_ns.unwrap_or_default();
    (definitions.time_ns, definitions.duration_ns) = (start, end.saturating_sub(start));
    let comments = [profile.name(summary), summary.ledger.to_string()];
    definitions.comments = comments.iter().map(|comment| strings.number(comment)).collect();
    definitions.strings = strings.iter().map(Vec::from).collect();
    output.write_all(&definitions.encode_to_vec())?;
    output.finish().map(drop)
}

/// Time has the names that pprof's servers know it by.
fn value_type(measure: &Measure, strings: &mut Strings) -> ValueType {
    if measure.is_field {
        let unit = if ["size", "bytes"].contains(&&*measure.unit) { "bytes" } else { "count" };
        return ValueType { name: strings.number(&measure.unit), unit: strings.number(unit) };
    }
    let name = match (measure.is_time(), measure.has_waits, measure.events.len()) {
        (true, false, _) => "cpu".to_owned(),
        (true, true, 2..) => "wall".to_owned(),
        _ => measure.name(),
    };
    let is_count = [Event::EVENTS, Event::CYCLES, Measure::SAMPLES].contains(&&*measure.unit);
    let unit = if is_count { "count" } else { &measure.unit };
    ValueType { name: strings.number(&name), unit: strings.number(unit) }
}

fn labels(profile: &Profile, thread: u32, strings: &mut Strings) -> Vec<Label> {
    let thread = &profile.threads[thread];
    let origin = &profile.origins[thread.origin];
    let mut labels = vec![
        (key::THREAD, thread.name, 0),
        (key::PROCESS, thread.process_name, 0),
        (key::PID, 0, thread.pid),
        (key::TID, 0, thread.tid),
        (key::HOST, strings.number(&origin.host), 0),
    ];
    labels.extend(origin.labels.iter().map(|own| (&*own.key, strings.number(&own.value), 0)));
    labels.retain(|&(_, text, number)| text != 0 || number != 0);
    let label =
        |(key, text, n): (_, _, u32)| Label { key: strings.number(key), text, number: n.into() };
    labels.into_iter().map(label).collect()
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
