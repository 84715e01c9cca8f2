//! Finds the time that each record of a named stream stands for.

use super::{Sample, Switch, Tables};
use crate::{CycleClock, Event, Header};

/// Follows the samples and context switches of one stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timer {
    /// By event.
    units: Vec<PeriodUnit>,
}

#[derive(Clone, Debug, PartialEq)]
enum PeriodUnit {
    Nanoseconds,
    Cycles(CycleClock),
    NotTime,
}

impl Timer {
    /// A timer for the stream with this header.
    pub fn new(header: &Header) -> Self {
        let unit = |event: &Event| match event.unit.as_str() {
            Event::NANOSECONDS => PeriodUnit::Nanoseconds,
            _ if event.measures_time() => PeriodUnit::Cycles(CycleClock::default()),
            _ => PeriodUnit::NotTime,
        };
        Self { units: header.events.iter().map(unit).collect() }
    }

    /// The nanoseconds of a sample, a wait or a gap, if its event measures time. Call it once for
    /// each record, in order.
    #[inline]
    pub fn time_ns(&mut self, sample: &Sample, tables: &Tables) -> Option<u64> {
        match &mut self.units[sample.event as usize] {
            PeriodUnit::NotTime => None,
            PeriodUnit::Cycles(clock) if !sample.is_gap() => {
                let tid = tables.thread(sample.thread).tid;
                Some(clock.time_ns(tid, sample.cpu, sample.time_ns, sample.period))
            }
            PeriodUnit::Nanoseconds | PeriodUnit::Cycles(_) => Some(sample.period),
        }
    }

    /// Takes note of a context switch.
    pub fn switch(&mut self, switch: &Switch, tables: &Tables) {
        for unit in self.units.iter_mut().filter(|_| switch.out) {
            if let PeriodUnit::Cycles(clock) = unit {
                clock.switch_out(tables.thread(switch.thread).tid, switch.cpu);
            }
        }
    }
}
