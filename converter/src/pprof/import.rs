//! Makes named streams of a pprof profile: an event for each column, and a stream for each set of
//! labels.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{Read, Write};

use perfpipe_formats::limits::{INLINE_DEPTH, RECORD_BYTES};
use perfpipe_formats::lines::gunzipped;
use perfpipe_formats::named::{self, Frame, FrameId, Module, ModuleKind, Thread, ThreadId};
use perfpipe_formats::{Event, Header, Label};
use perfpipe_profile::{Marker, Measure};
use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use rustc_hash::FxHashMap;

use super::legacy;
use super::messages::{
    Definitions, Function, Location, Mapping, SAMPLE_TAG, Sample, ValueType, key,
};
use crate::builder::{Builder, EXPANDED_SAMPLES, Stream};
use crate::error::ImportError;
use crate::hex::unhex;

/// Bytes in a profile, after decompression.
const PROFILE_BYTES: u64 = 256 << 20;
/// Samples and definitions in a profile. Each takes far more room in memory than in the file.
const ENTRIES: usize = 4 << 20;
const COLUMNS: usize = 1024;

type Result<T> = std::result::Result<T, ImportError>;

fn invalid(cause: impl std::fmt::Display) -> ImportError {
    ImportError::Invalid(format!("it cannot be read as a pprof profile: {cause}"))
}

pub(crate) fn import(input: impl Read, builder: &mut Builder<impl Write>) -> Result<()> {
    let mut bytes = Vec::new();
    gunzipped(input)?.take(PROFILE_BYTES + 1).read_to_end(&mut bytes).map_err(invalid)?;
    if bytes.len() as u64 > PROFILE_BYTES {
        return Err(invalid(format_args!("it is over the {} MiB limit", PROFILE_BYTES >> 20)));
    }
    if let Some(translated) = legacy::translate(&bytes) {
        bytes = translated.map_err(invalid)?;
    }
    let (definitions, samples) = split(&bytes)?;
    let mut profile = Profile::new(&definitions)?;
    let (mut groups, mut count) = (BTreeMap::<_, Vec<_>>::new(), 0u64);
    for encoded in samples {
        let sample = profile.sample(encoded)?;
        count = count.saturating_add(profile.count(&sample));
        profile.add_negative_columns(&sample);
        groups.entry(profile.recording_labels(&sample)).or_default().push(encoded);
    }
    if groups.is_empty() {
        groups.insert(Vec::new(), Vec::new());
    }
    for (index, (labels, samples)) in groups.into_iter().enumerate() {
        let stream = builder.begin(&profile.header(&labels))?;
        // The ledger adds up the lengths of the streams, which all cover the same time.
        stream.latest_ns = if index == 0 { definitions.duration_ns } else { 0 };
        if count > EXPANDED_SAMPLES {
            stream.note("each stack is one sample in the ledger, with its value as the period")?;
        }
        for Column { event, .. } in profile.columns.iter().filter(|it| it.sign < 0 && index == 0) {
            stream
                .note(format!("negative values are in an event of their own: -e {}", event.name))?;
        }
        let mut frames = FxHashMap::default();
        for encoded in samples {
            profile.add(
                &profile.sample(encoded)?,
                count <= EXPANDED_SAMPLES,
                &mut frames,
                stream,
            )?;
        }
    }
    Ok(())
}

/// Decodes the definitions one at a time, within bounds, and leaves the samples encoded.
fn split(mut bytes: &[u8]) -> Result<(Definitions, Vec<&[u8]>)> {
    let (mut definitions, mut samples, mut entries) = (Definitions::default(), Vec::new(), 0);
    while !bytes.is_empty() {
        let field = bytes;
        let (tag, wire_type) = decode_key(&mut bytes).map_err(invalid)?;
        let value = bytes;
        skip_field(wire_type, tag, &mut bytes, DecodeContext::default()).map_err(invalid)?;
        let (locations, comments) = (definitions.locations.len(), definitions.comments.len());
        if field.len() - bytes.len() > RECORD_BYTES / 4 {
            return Err(invalid(format_args!(
                "an entry is over the {} MiB limit",
                RECORD_BYTES >> 22
            )));
        } else if tag == SAMPLE_TAG {
            samples.push(&value[..value.len() - bytes.len()]);
        } else {
            definitions.merge(&field[..field.len() - bytes.len()]).map_err(invalid)?;
        }
        entries += 1 + definitions.locations.get(locations).map_or(0, |new| new.lines.len());
        entries += definitions.comments.len() - comments;
        if entries > ENTRIES {
            return Err(invalid(format_args!("it is over the limit of {ENTRIES} entries")));
        }
    }
    Ok((definitions, samples))
}

/// A column that becomes an event.
struct Column {
    index: usize,
    /// What turns a value into the event's unit.
    factor: u64,
    /// 1 or -1. The event has the values with this sign, since a period cannot be negative.
    sign: i64,
    event: Event,
}

struct Profile<'a> {
    definitions: &'a Definitions,
    mappings: FxHashMap<u64, &'a Mapping>,
    locations: FxHashMap<u64, &'a Location>,
    functions: FxHashMap<u64, &'a Function>,
    /// The default one first.
    columns: Vec<Column>,
    /// The column that says how many samples lie behind each value of the default one.
    counts: Option<usize>,
    /// By sample type.
    has_negative: Vec<bool>,
}

impl<'a> Profile<'a> {
    fn new(definitions: &'a Definitions) -> Result<Self> {
        let types = &definitions.sample_types;
        if !(1..=COLUMNS).contains(&types.len()) {
            return Err(invalid(format_args!("it has {} sample types", types.len())));
        }
        let mut profile = Self {
            definitions,
            mappings: definitions.mappings.iter().map(|entry| (entry.id, entry)).collect(),
            locations: definitions.locations.iter().map(|entry| (entry.id, entry)).collect(),
            functions: definitions.functions.iter().map(|entry| (entry.id, entry)).collect(),
            columns: Vec::new(),
            counts: None,
            has_negative: vec![false; types.len()],
        };
        let is_count = |column: &ValueType| profile.text(column.name) == "samples";
        profile.counts = types.iter().position(is_count).filter(|_| types.len() > 1);
        let mut indices: Vec<_> = (0..types.len()).filter(|&i| Some(i) != profile.counts).collect();
        let default =
            indices.iter().position(|&i| types[i].name == definitions.default_sample_type);
        let default = default.unwrap_or(indices.len() - 1);
        indices[..=default].rotate_right(1);
        profile.columns = indices.into_iter().map(|index| profile.column(index)).collect();
        Ok(profile)
    }

    fn text(&self, index: u32) -> Cow<'a, str> {
        let bytes = self.definitions.strings.get(index as usize);
        bytes.map(|bytes| String::from_utf8_lossy(bytes)).unwrap_or_default()
    }

    fn column(&self, index: usize) -> Column {
        let value_type = self.definitions.sample_types[index];
        let (name, unit) = (self.text(value_type.name), self.text(value_type.unit));
        let (unit, factor) = match &*unit {
            "microseconds" => (Event::NANOSECONDS, 1_000),
            "milliseconds" => (Event::NANOSECONDS, 1_000_000),
            "seconds" => (Event::NANOSECONDS, 1_000_000_000),
            "count" | "" if name.starts_with(Event::CYCLES) => (Event::CYCLES, 1),
            "count" | "" => (Measure::SAMPLES, 1),
            other => (other, 1),
        };
        let event = Event { name: name.to_string(), unit: unit.to_owned(), ..Event::default() };
        Column { index, factor, sign: 1, event }
    }

    /// Adds a second event for each column that first has a negative value in `sample`.
    fn add_negative_columns(&mut self, sample: &Sample) {
        let negative = (0..sample.values.len()).filter(|&index| sample.values[index] < 0);
        for index in negative {
            if Some(index) != self.counts && !std::mem::replace(&mut self.has_negative[index], true)
            {
                let mut column = Column { sign: -1, ..self.column(index) };
                column.event.name += "-negative";
                self.columns.push(column);
            }
        }
    }

    fn sample(&self, encoded: &[u8]) -> Result<Sample> {
        let sample = Sample::decode_length_delimited(encoded).map_err(invalid)?;
        if sample.values.len() != self.definitions.sample_types.len() {
            Err(invalid("a sample lacks a value for each sample type"))
        } else {
            Ok(sample)
        }
    }

    /// How many samples the default column's value stands for.
    fn count(&self, sample: &Sample) -> u64 {
        let main = &self.columns[0];
        let value = sample.values[main.index].unsigned_abs();
        let has_period =
            self.definitions.period_type == Some(self.definitions.sample_types[main.index]);
        match self.counts {
            Some(index) => sample.values[index].unsigned_abs(),
            None if main.event.unit == Measure::SAMPLES => value,
            None if has_period => value.checked_div(self.definitions.period).unwrap_or(1),
            None => 1,
        }
    }

    /// The labels with text that do not describe the thread, as keys and values.
    fn recording_labels(&self, sample: &Sample) -> Vec<(u32, u32)> {
        let is_of_thread = |id| [key::THREAD, key::PROCESS].contains(&&*self.text(id));
        let labels = sample.labels.iter().filter(|own| own.text != 0 && !is_of_thread(own.key));
        let labels: BTreeMap<_, _> = labels.map(|label| (label.key, label.text)).collect();
        labels.into_iter().collect()
    }

    fn header(&self, labels: &[(u32, u32)]) -> Header {
        let label =
            |&(key, value)| Label { key: self.text(key).into(), value: self.text(value).into() };
        let mut labels: Vec<_> = labels.iter().take(COLUMNS).map(label).collect();
        let host = labels.iter().position(|label| label.key == key::HOST);
        Header {
            host: host.map(|index| labels.remove(index).value).unwrap_or_default(),
            labels,
            events: self.columns.iter().map(|column| column.event.clone()).collect(),
            wall_start_ns: self.definitions.time_ns,
            ..Header::default()
        }
    }

    fn add(
        &self,
        sample: &Sample,
        expands: bool,
        known: &mut FxHashMap<u64, FrameId>,
        stream: &mut Stream<impl Write>,
    ) -> Result<()> {
        let mut frames = Vec::new();
        for &location in sample.locations.iter().rev() {
            let frame =
                known.get(&location).map_or_else(|| self.frame(location, stream), |&id| Ok(id))?;
            known.insert(location, frame);
            frames.push(frame);
        }
        let thread = self.thread(sample, stream)?;
        for (column, event) in self.columns.iter().zip(0..) {
            let value = sample.values[column.index];
            let period = value.unsigned_abs().saturating_mul(column.factor);
            let is_main = column.index == self.columns[0].index;
            let count = if expands && is_main { self.count(sample) } else { 1 };
            if value.signum() == column.sign {
                let sample = named::Sample { event, thread, period, ..named::Sample::default() };
                stream.add_counted(sample, &frames, count)?;
            }
        }
        Ok(())
    }

    fn thread(&self, sample: &Sample, stream: &mut Stream<impl Write>) -> Result<ThreadId> {
        let label = |key| sample.labels.iter().find(|label| self.text(label.key) == key);
        let number = |key| label(key).and_then(|label| label.number.try_into().ok()).unwrap_or(0);
        let name = |key| label(key).map(|label| self.text(label.text)).unwrap_or_default();
        let (own, process) = (name(key::THREAD), name(key::PROCESS));
        // Samples that were lost from unknown threads are exported in a thread of this name.
        if own == Marker::Lost.name() {
            return Ok(0);
        }
        let thread = Thread { pid: number(key::PID), tid: number(key::TID), ..Thread::default() };
        Ok(stream.thread(thread, [&own, &process])?)
    }

    fn frame(&self, id: u64, stream: &mut Stream<impl Write>) -> Result<FrameId> {
        let location = self.locations.get(&id).ok_or_else(|| invalid("a location is missing"))?;
        let mut frame = Frame { address: location.address, ..Frame::default() };
        if let Some(mapping) = self.mappings.get(&location.mapping) {
            frame.module = self.module(mapping, stream)?;
            frame.address =
                frame.address.wrapping_sub(mapping.start).wrapping_add(mapping.file_offset);
        }
        if location.lines.len() > INLINE_DEPTH {
            return Err(invalid(format_args!("a location has over {INLINE_DEPTH} inlined calls")));
        }
        for line in location.lines.iter().rev() {
            let function = self.functions.get(&line.function);
            let function = function.ok_or_else(|| invalid("a function is missing"))?;
            let name =
                self.text(if function.name != 0 { function.name } else { function.system_name });
            let number = line.line.try_into().unwrap_or(0);
            frame.locations.push(stream.location(&name, &self.text(function.file), number)?);
        }
        if frame.locations.is_empty() {
            let module = stream.writer.tables().module_name(frame.module);
            let name = format!("{module}+{:#x}", frame.address);
            frame.locations.push(stream.location(&name, "", 0)?);
            frame.unnamed = true;
        }
        Ok(stream.frame(frame)?)
    }

    fn module(&self, mapping: &Mapping, stream: &mut Stream<impl Write>) -> Result<u32> {
        let path = self.text(mapping.file);
        let name = path.rsplit('/').next().unwrap_or_default();
        let kind = match name {
            "" => return Ok(0),
            "[jit]" => ModuleKind::Jit,
            _ if name.starts_with("[kernel") => ModuleKind::Kernel,
            _ => ModuleKind::User,
        };
        let module = Module {
            name: stream.writer.string(name)?,
            path: if name == path { Vec::new() } else { path.as_bytes().to_vec() },
            build_id: unhex(&self.text(mapping.build_id)).unwrap_or_default(),
            kind: kind.into(),
        };
        Ok(stream.writer.module(&module)?)
    }
}
