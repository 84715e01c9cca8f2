//! Reads a raw stream.

use std::io::Read;

use super::mirror::Stacks;
use super::{Record, SAMPLE, Source, Step, decoder};
use crate::framing::{Damage, UnitReader, decode, kind};
use crate::{End, Error, Header, InputKind};

/// Reads one raw stream, or several joined ones, and gives samples their whole stack copies back.
pub struct Reader<R> {
    units: UnitReader<R>,
    stacks: Stacks,
    events: usize,
    latest_ns: u64,
}

impl<R: Read> Reader<R> {
    /// Reads nothing until [`Source::open`].
    pub fn new(input: R) -> Self {
        let units = UnitReader::new(input, InputKind::Raw);
        Self { units, stacks: Stacks::default(), events: 0, latest_ns: 0 }
    }

    fn try_step(&mut self) -> Result<Step, Damage> {
        loop {
            let unit = self.units.next()?;
            let record = match unit.kind {
                SAMPLE => {
                    let mut stack = Vec::new();
                    let mut sample = decoder::sample(unit.payload, &mut stack)?;
                    if !stack.is_empty() {
                        sample.stack = self.stacks.restore(sample.tid, &stack)?;
                    }
                    Record::Sample(sample)
                }
                kind::END => return decode(unit.payload).map(Step::End),
                kind::RESET => {
                    self.stacks = Stacks::default();
                    continue;
                }
                _ => match Record::decode_plain(&unit)? {
                    Some(record) => record,
                    None => continue,
                },
            };
            if highest_event(&record).is_some_and(|event| event as usize >= self.events) {
                return Err(Damage::new("a record names an event that the header lacks"));
            }
            if let Record::Exit(exit) = &record {
                self.stacks.forget(exit.tid);
            }
            self.latest_ns = self.latest_ns.max(record.time_ns().unwrap_or(0));
            return Ok(Step::Record(record));
        }
    }
}

fn highest_event(record: &Record) -> Option<u32> {
    match record {
        Record::Sample(sample) => {
            Some(sample.readings.iter().map(|reading| reading.event).fold(sample.event, u32::max))
        }
        Record::Lost(lost) => Some(lost.event),
        Record::Throttle(throttle) => Some(throttle.event),
        Record::Gap(gap) => Some(gap.event),
        Record::Total(total) => Some(total.event),
        _ => None,
    }
}

impl<R: Read> Source for Reader<R> {
    fn open(&mut self) -> Result<Option<Header>, Error> {
        let header = self.units.open()?;
        if let Some(header) = &header {
            self.stacks = Stacks::default();
            self.events = header.events.len();
            self.latest_ns = header.start_ns;
        }
        Ok(header)
    }

    fn step(&mut self) -> Step {
        self.try_step().unwrap_or_else(|damage| {
            Step::End(End::cut_by(self.units.abandon(damage), self.latest_ns))
        })
    }

    fn is_drained(&self) -> bool {
        self.units.is_drained()
    }
}
