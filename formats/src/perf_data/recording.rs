//! Turns the records of one recording into those of a raw stream, in time order.

use std::io;

use super::description::Description;
use super::fields::Fields;
use super::input::Input;
use super::losses::Losses;
use super::records::{Records, StackPlace, Unit, kind, wrong_length};
use super::sorter::Sorter;
use super::{description, unreadable};
use crate::kernel::{Deltas, Head, Malformed, Parsed, Parser};
use crate::raw::{DeferredStack, Record, Sample, Step};
use crate::{End, Error, Header, Lost, Notice};

/// The memory for records that wait for their turn.
const SORT_BYTES: usize = 64 << 20;

/// On a fork: perf made it up for a process that was running, whose mappings it lists anyway.
const MISC_MADE_UP: u16 = 1 << 13;
/// On a count of lost samples: the user's own filter dropped them.
const MISC_FILTERED: u16 = 1 << 15;

pub(super) struct Recording {
    records: Records,
    intake: Intake,
    deltas: Deltas,
    /// What ended the input, which is empty if nothing is wrong.
    ended_by: Option<String>,
    /// What is wrong even if the records end properly.
    early_end: Option<&'static str>,
    /// The records that sum up, last first.
    closing: Vec<Record>,
    /// The stack copy of the latest step's sample, if it is still in the file.
    pub(super) deferred: Option<DeferredStack>,
}

/// Takes the records in the order of the file.
struct Intake {
    description: Description,
    /// Made at the first of the kernel's records, when the events are known.
    kernel: Option<Kernel>,
    sorter: Sorter<(Parsed, Option<StackPlace>)>,
    has_trace: bool,
}

struct Kernel {
    parser: Parser,
    has_times: bool,
    losses: Losses,
    /// How many samples belong to no event.
    strays: u64,
}

impl Recording {
    /// Reads up to the first record with a time, which is when the recording starts.
    pub(super) fn open(
        input: Input,
        description: Description,
        early_end: Option<&'static str>,
    ) -> Result<(Self, Header), Error> {
        let sorter = Sorter::new(SORT_BYTES);
        let mut this = Self {
            records: Records::new(input),
            intake: Intake { description, kernel: None, sorter, has_trace: false },
            deltas: Deltas::default(),
            ended_by: None,
            early_end,
            closing: Vec::new(),
            deferred: None,
        };
        while this.ended_by.is_none()
            && !this.intake.sorter.has_started()
            && !this.intake.sorter.is_full()
        {
            this.read();
        }
        let Intake { description, sorter, .. } = &this.intake;
        if description.events().is_empty() {
            return Err(unreadable(
                "ends, or is damaged, before its first event: see perf's error",
            ));
        }
        let header = description.header(sorter.earliest_ns());
        Ok((this, header))
    }

    pub(super) fn step(&mut self) -> Step {
        self.deferred = None;
        loop {
            if let Some((parsed, stack)) = self.intake.sorter.pop() {
                match self.finish(parsed, stack) {
                    Some(record) => return Step::Record(record),
                    None => continue,
                }
            }
            let Some(cause) = &self.ended_by else {
                self.read();
                continue;
            };
            let end = || Step::End(End::cut_by(cause.clone(), self.intake.sorter.latest_ns()));
            return self.closing.pop().map_or_else(end, Step::Record);
        }
    }

    pub(super) fn is_drained(&self) -> bool {
        !self.intake.sorter.has_ready() && self.ended_by.is_none() && !self.records.is_file()
    }

    /// The input, if it goes on with another recording.
    pub(super) fn into_next(self) -> Option<Input> {
        self.ended_by.filter(String::is_empty).and_then(|_| self.records.into_next())
    }

    /// Takes in one more record, or ends the input.
    fn read(&mut self) {
        let parser = self.intake.kernel.as_ref().map(|kernel| &kernel.parser);
        let outcome = self
            .records
            .next(parser)
            .and_then(|unit| unit.map(|unit| self.intake.take(&unit)).transpose());
        match outcome {
            Ok(Some(())) => {}
            Ok(None) => self.end(None),
            Err(error) => self.end(Some(&error)),
        }
    }

    fn end(&mut self, error: Option<&io::Error>) {
        if self.ended_by.is_none() {
            self.intake.sorter.release_all();
            self.closing = self.intake.closing();
        }
        self.ended_by = Some(match (error, self.early_end) {
            (Some(error), _) if error.kind() != io::ErrorKind::UnexpectedEof => {
                format!("perf.data is damaged: {error}")
            }
            (Some(_), None) => "perf.data is cut off within a record".to_owned(),
            (_, cause) => cause.unwrap_or_default().to_owned(),
        });
    }

    fn finish(&mut self, parsed: Parsed, stack: Option<StackPlace>) -> Option<Record> {
        match (self.deltas.apply(parsed), stack) {
            (Record::Mapping(mapping), _) => self.intake.description.build_ids.complete(mapping),
            (Record::Sample(mut sample), Some(place)) => {
                self.deferred = self.records.locate(place, &mut sample);
                Some(Record::Sample(sample))
            }
            (record, _) => Some(record),
        }
    }
}

impl Intake {
    fn take(&mut self, unit: &Unit<'_>) -> io::Result<()> {
        let body = &unit.bytes[Head::BYTES..];
        let description = &mut self.description;
        match unit.head.kind {
            ..kind::ATTR => return self.take_from_kernel(unit),
            // The header is fixed by now, so that the samples of a later event are strays.
            kind::ATTR if self.kernel.is_some() => {}
            kind::ATTR => description.add_event_record(body).ok_or_else(wrong_length)?,
            kind::FEATURE => {
                let mut fields = Fields(body);
                description.add_feature(fields.u64().ok_or_else(wrong_length)?, fields.0);
            }
            kind::TRACING_DATA => {
                _ = description.add_feature(description::feature::TRACING_DATA, body)
            }
            kind::EVENT_UPDATE => _ = description.update_event(body),
            kind::BUILD_ID => _ = description.build_ids.add(unit.bytes),
            kind::FINISHED_ROUND => self.sorter.end_round(),
            kind::AUXTRACE => self.has_trace = true,
            _ => {}
        }
        Ok(())
    }

    fn take_from_kernel(&mut self, unit: &Unit<'_>) -> io::Result<()> {
        if self.description.events().is_empty() {
            return Err(io::Error::other("a record precedes the events"));
        }
        let kernel = self.kernel.get_or_insert_with(|| Kernel {
            parser: self.description.parser(),
            has_times: self.description.has_times(),
            losses: Losses::new(self.description.events()),
            strays: 0,
        });
        let Some(parsed) = kernel.parse(unit).map_err(io::Error::other)? else { return Ok(()) };
        let time_ns = if kernel.has_times { parsed.time_ns } else { 0 };
        let is_sample = unit.head.kind == kind::SAMPLE;
        let heap_bytes = match &parsed.record {
            Record::Sample(sample) if !sample.stack.is_empty() => {
                sample.stack[0].bytes.len() + unit.bytes.len().min(2048)
            }
            _ => unit.bytes.len(),
        };
        let heap_bytes = heap_bytes + usize::from(is_sample) * size_of::<Sample>();
        self.sorter.push(time_ns, heap_bytes, (parsed, unit.stack));
        Ok(())
    }

    fn closing(&self) -> Vec<Record> {
        let Some(kernel) = &self.kernel else { return Vec::new() };
        let (time_ns, late, strays) = (self.sorter.latest_ns(), self.sorter.late(), kernel.strays);
        let mut lost = kernel.losses.unreported(time_ns);
        lost.extend((strays > 0).then(|| Lost { time_ns, count: strays, ..Lost::default() }));
        let notices = [
            (strays > 0).then(|| format!("{strays} samples of no known event are counted as lost")),
            self.has_trace.then(|| {
                "the hardware trace is not decoded: make samples of it with `perf inject --itrace`".into()
            }),
            (late > 0).then(|| {
                format!(
                    "{late} records came too late to be put in time order, so that some frames may \
                     be unnamed: record with a smaller -m, or to a file without -z"
                )
            }),
        ];
        let notices = notices.into_iter().flatten().map(|text| Record::Notice(Notice { text }));
        notices.chain(lost.into_iter().map(Record::Lost)).collect()
    }
}

impl Kernel {
    /// The record, unless it is of no use or is summed up at the end.
    fn parse(&mut self, unit: &Unit<'_>) -> Result<Option<Parsed>, Malformed> {
        let mut parsed = match self.parser.parse(unit.bytes) {
            Ok(Some(parsed)) => parsed,
            Err(Malformed::UnknownId(_)) => {
                self.strays += 1;
                return Ok(None);
            }
            nothing => return nothing,
        };
        let Head { kind, misc, .. } = unit.head;
        match &mut parsed.record {
            Record::Fork(fork) if misc & MISC_MADE_UP != 0 && fork.pid != fork.parent_pid => {
                return Ok(None);
            }
            Record::Lost(lost) if kind != kind::LOST_SAMPLES => self.losses.add_report(lost),
            Record::Lost(_) if misc & MISC_FILTERED != 0 => return Ok(None),
            // With a time, it is the kernel's report of samples that the hardware dropped.
            Record::Lost(lost) if lost.time_ns == 0 => {
                self.losses.add_total(lost);
                return Ok(None);
            }
            _ => {}
        }
        Ok(Some(parsed))
    }
}
