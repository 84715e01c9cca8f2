//! Makes a named stream of folded text.

use std::io::{Read, Write};

use perfpipe_formats::named::{Frame, Sample, Thread};
use perfpipe_formats::{Event, Header};
use perfpipe_profile::{Marker, Measure, Resolution, Stacks};

use crate::builder::{Builder, EXPANDED_SAMPLES};
use crate::error::ImportError;

pub(crate) fn import(
    input: impl Read,
    has_threads: bool,
    builder: &mut Builder<impl Write>,
) -> Result<(), ImportError> {
    let mut stacks = Stacks::default();
    let notes = stacks.read(input)?;
    if stacks.total() == 0.0 {
        return Err(ImportError::Invalid("it has no stacks".to_owned()));
    }
    let resolution = Resolution::of(&[&stacks]);
    let Resolution(power) = resolution;
    // Files that are scaled differently must not be added up as one event.
    let scale = if power == 0 { String::new() } else { format!("-1e{power}") };
    let (name, unit) = (format!("{}{scale}", Measure::SAMPLES), Measure::SAMPLES.to_owned());
    let events = vec![Event { name, unit, ..Event::default() }];
    let stream = builder.begin(&Header { events, ..Header::default() })?;
    notes.remarks.into_iter().try_for_each(|remark| stream.note(remark))?;
    if power != 0 {
        stream.note(format!("the weights are multiplied by 1e{power}, to be whole numbers"))?;
    }
    let expands = power == 0 && stacks.total() <= EXPANDED_SAMPLES as f64;
    if !expands {
        stream.note("each stack is one sample in the ledger, with its weight as the period")?;
    }
    let mut frames = Vec::new();
    for (node, weight) in stacks.entries() {
        let names = stacks.names(node);
        let (thread, functions) = match names.split_first() {
            Some((&first, rest))
                if has_threads && Marker::named(first).and_then(Marker::gap).is_none() =>
            {
                (first, rest)
            }
            _ => ("", &names[..]),
        };
        frames.clear();
        for function in functions {
            let locations = vec![stream.location(function, "", 0)?];
            frames.push(stream.frame(Frame { locations, ..Frame::default() })?);
        }
        let period = ((weight * resolution.factor()).round() as u64).max(1);
        let thread = stream.thread(Thread::default(), [thread; 2])?;
        let sample = Sample { thread, period, ..Sample::default() };
        stream.add_counted(sample, &frames, if expands { period } else { 1 })?;
    }
    if notes.is_cut {
        builder.cut("the folded text is marked as cut off".to_owned())?;
    }
    Ok(())
}
