//! Takes the records of one recording in the order of the file, and queues the kernel's for sorting.

use std::io;

use super::description::{Description, feature};
use super::fields::Fields;
use super::losses::Losses;
use super::off_cpu;
use super::records::{RecordBytes, StackExtent, holds_its_tracing_data, kind, wrong_length};
use super::simpleperf::{self, SplitRecord};
use super::sorter::Sorter;
use crate::kernel::{DeferredChain, Head, Malformed, Parsed, Parser};
use crate::raw::{Record, Sample};
use crate::{Lost, Notice};

/// The memory for records that wait for their turn.
const SORT_BYTES: usize = 64 << 20;

/// On a fork: perf made it up for a process that was running, whose mappings it lists anyway.
const MISC_MADE_UP: u16 = 1 << 13;
/// On a count of lost samples: the user's own filter dropped them.
const MISC_FILTERED: u16 = 1 << 15;

/// One of the kernel's records, waiting to be put in time order.
pub(super) enum Queued {
    Record(Parsed, Option<StackExtent>),
    Chain(DeferredChain),
}

pub(super) struct Intake {
    pub(super) description: Description,
    pub(super) sorter: Sorter<Queued>,
    /// Made at the first of the kernel's records, when the events are known.
    kernel: Option<KernelRecords>,
    split: SplitRecord,
    has_trace: bool,
}

struct KernelRecords {
    parser: Parser,
    has_times: bool,
    off_cpu_event: Option<u32>,
    losses: Losses,
    /// How many samples belong to no event.
    strays: u64,
}

impl Intake {
    pub(super) fn new(description: Description) -> Self {
        let (sorter, split) = (Sorter::new(SORT_BYTES), SplitRecord::default());
        Self { description, sorter, kernel: None, split, has_trace: false }
    }

    pub(super) fn parser(&self) -> Option<&Parser> {
        self.kernel.as_ref().map(|kernel| &kernel.parser)
    }

    pub(super) fn take(&mut self, unit: &RecordBytes<'_>) -> io::Result<()> {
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
            kind::TRACING_DATA if !holds_its_tracing_data(unit.head) => {
                description.add_feature(feature::TRACING_DATA, body);
            }
            kind::TRACING_DATA | simpleperf::FIRST_KIND.. => {
                if let Some(data) = self.split.tracing_data(unit.head, body) {
                    description.add_feature(feature::TRACING_DATA, &data);
                }
                if unit.head.kind == simpleperf::EVENT_ID {
                    for (id, event) in simpleperf::event_ids(body) {
                        description.add_id(id, event);
                        if let Some(kernel) = &mut self.kernel {
                            description.copy_id(id, &mut kernel.parser);
                        }
                    }
                }
            }
            kind::EVENT_UPDATE => _ = description.update_event(body),
            kind::BUILD_ID => _ = description.build_ids.add(unit.bytes),
            kind::FINISHED_ROUND => self.sorter.end_round(),
            kind::AUXTRACE => self.has_trace = true,
            _ => {}
        }
        Ok(())
    }

    fn take_from_kernel(&mut self, unit: &RecordBytes<'_>) -> io::Result<()> {
        if self.description.events().is_empty() {
            return Err(io::Error::other("a record precedes the events"));
        }
        let kernel = self.kernel.get_or_insert_with(|| KernelRecords {
            parser: self.description.parser(),
            has_times: self.description.has_times(),
            off_cpu_event: self.description.off_cpu_event(),
            losses: Losses::new(self.description.events()),
            strays: 0,
        });
        if unit.head.kind == kind::CALLCHAIN_DEFERRED {
            let chain = kernel.parser.parse_deferred_chain(unit.bytes).map_err(io::Error::other)?;
            let time_ns = if kernel.has_times { chain.time_ns } else { 0 };
            self.sorter.push(time_ns, unit.bytes.len(), Queued::Chain(chain));
            return Ok(());
        }
        let Some(parsed) = kernel.parse(unit).map_err(io::Error::other)? else { return Ok(()) };
        let time_ns = match parsed.time_ns {
            _ if !kernel.has_times => 0,
            off_cpu::TIME_OF_TOTALS.. if kernel.off_cpu_event.is_some() => self.sorter.latest_ns(),
            time_ns => time_ns,
        };
        let is_sample = unit.head.kind == kind::SAMPLE;
        let heap_bytes = match &parsed.record {
            Record::Sample(sample) if !sample.stack.is_empty() => {
                sample.stack[0].bytes.len() + unit.bytes.len().min(2048)
            }
            _ => unit.bytes.len(),
        };
        let heap_bytes = heap_bytes + usize::from(is_sample) * size_of::<Sample>();
        self.sorter.push(time_ns, heap_bytes, Queued::Record(parsed, unit.stack));
        Ok(())
    }

    /// The records that sum up the recording, last first.
    pub(super) fn closing(&self) -> Vec<Record> {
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

impl KernelRecords {
    /// The record, unless it is of no use or is summed up at the end.
    fn parse(&mut self, unit: &RecordBytes<'_>) -> Result<Option<Parsed>, Malformed> {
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
