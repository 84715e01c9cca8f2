//! Turns the records of one recording into those of a raw stream, in time order.

use std::io;

use super::deferred_chains::DeferredChains;
use super::description::Description;
use super::input::Input;
use super::intake::{Intake, Queued};
use super::records::{Records, StackExtent};
use super::{off_cpu, unreadable};
use crate::kernel::{Deltas, Parsed};
use crate::raw::{DeferredStack, Record, Step};
use crate::{End, Error, Header};

pub(super) struct Recording {
    records: Records,
    intake: Intake,
    chains: DeferredChains,
    deltas: Deltas,
    off_cpu_event: Option<u32>,
    start_ns: u64,
    /// What ended the input, which is empty if nothing is wrong.
    ended_by: Option<String>,
    /// What is wrong even if the records end properly.
    early_end: Option<&'static str>,
    /// The records that sum up, last first.
    closing: Vec<Record>,
    /// The stack copy of the latest step's sample, if it is still in the file.
    pub(super) deferred: Option<DeferredStack>,
}

impl Recording {
    /// Reads up to the first record with a time, which is when the recording starts.
    pub(super) fn open(
        input: Input,
        description: Description,
        early_end: Option<&'static str>,
    ) -> Result<(Self, Header), Error> {
        let mut this = Self {
            records: Records::new(input),
            intake: Intake::new(description),
            chains: DeferredChains::default(),
            off_cpu_event: None,
            start_ns: 0,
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
        (this.off_cpu_event, this.start_ns) = (description.off_cpu_event(), header.start_ns);
        Ok((this, header))
    }

    pub(super) fn step(&mut self) -> Step {
        self.deferred = None;
        loop {
            let next = match self.chains.pop() {
                Some(ready) => Some(ready),
                None if self.intake.sorter.has_ready() => self.next_sorted(),
                None if self.ended_by.is_some() && self.chains.stop_waiting() => None,
                None => match &self.ended_by {
                    Some(cause) => {
                        let end = End::cut_by(cause.clone(), self.intake.sorter.latest_ns());
                        return self.closing.pop().map_or(Step::End(end), Step::Record);
                    }
                    None => {
                        self.read();
                        None
                    }
                },
            };
            if let Some(record) = next.and_then(|(parsed, stack)| self.finish(parsed, stack)) {
                return Step::Record(record);
            }
        }
    }

    /// The next record in time order, unless it has to wait for a deferred chain.
    fn next_sorted(&mut self) -> Option<(Parsed, Option<StackExtent>)> {
        match self.intake.sorter.pop()? {
            (Queued::Record(parsed, stack), bytes) => self.chains.pass(parsed, stack, bytes),
            (Queued::Chain(chain), _) => {
                self.chains.attach(&chain);
                None
            }
        }
    }

    pub(super) fn is_drained(&self) -> bool {
        let has_ready = self.intake.sorter.has_ready() || self.chains.has_ready();
        !has_ready && self.ended_by.is_none() && !self.records.is_file()
    }

    /// The input, if it goes on with another recording.
    pub(super) fn into_next(self) -> Option<Input> {
        self.ended_by.filter(String::is_empty).and_then(|_| self.records.into_next())
    }

    /// Takes in one more record, or ends the input.
    fn read(&mut self) {
        let outcome = self
            .records
            .next(self.intake.parser())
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

    fn finish(&mut self, parsed: Parsed, stack: Option<StackExtent>) -> Option<Record> {
        match (self.deltas.apply(parsed), stack) {
            (Record::Mapping(mapping), _) => self.intake.description.build_ids.complete(mapping),
            (Record::Sample(mut sample), _) if Some(sample.event) == self.off_cpu_event => {
                off_cpu::make_wait(&mut sample, self.start_ns);
                Some(Record::Sample(sample))
            }
            // The totals of waits come last, and need the mappings of processes that have exited.
            (Record::Exit(_), _) if self.off_cpu_event.is_some() => None,
            (Record::Sample(mut sample), Some(extent)) => {
                self.deferred = self.records.locate(extent, &mut sample);
                Some(Record::Sample(sample))
            }
            (record, _) => Some(record),
        }
    }
}
