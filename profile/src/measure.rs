//! Decides which events add up, over any number of recordings, and what a sample weighs.
//!
//! Samples are always added by their periods, so recordings at different rates mix rightly. Events
//! of one name add up. So do the first CPU-time event of each recording, whatever it is called
//! there, and the waits off the CPU: these are converted through the time that they stand for.

use perfpipe_formats::named::{Sample, State};
use perfpipe_formats::{ASSUMED_GIGAHERTZ, Event, EventKind, Field, Header};

/// Less time than this gives no useful ratio of cycles to time.
const LEAST_MEASURED_NS: u128 = 10_000;
/// The sample that waits are measured in when nothing was sampled on a CPU.
const DEFAULT_PERIOD_NS: u64 = 1_000_000;

/// Events whose periods add up: one flame graph, or one column of a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measure {
    /// The names of those of its events that the filter wants; if none, nothing of it is shown.
    pub events: Vec<String>,
    /// The unit of its periods.
    pub unit: String,
    /// Its periods are the values of the field that `unit` names.
    pub is_field: bool,
    /// Every hit was recorded, so that counts are exact and not estimates.
    pub is_exact: bool,
    /// One of `events` is time off the CPU.
    pub has_waits: bool,
    /// Some of its weight is in gaps, which are no samples.
    pub has_gaps: bool,
    /// Its samples, filtered ones included. Idle ones count only if the filter wants them.
    pub samples: u64,
    /// Their periods and those of gaps: the whole of which an absolute percentage is a share.
    pub period: u64,
    /// The samples that passed the filter.
    pub shown_samples: u64,
    /// Their periods, and those of the gaps that passed.
    pub shown_period: u64,
    /// Samples lost in the recordings, events and time that the filter wants.
    pub lost: u64,
    /// What those would probably have added to `period`, unless gaps stand for them there.
    pub lost_period: u64,
    /// The first event, by which later recordings find it.
    key: String,
    counts_cpu_time: bool,
    nominal_period: u64,
    on_cpu: Sums,
    /// Those of `lost` whose recording has no sample to tell their period by.
    unweighed_lost: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Sums {
    samples: u64,
    period: u128,
    time_ns: u128,
    squared_period: f64,
}

/// What one record adds to a measure.
#[derive(Clone, Copy)]
pub(crate) struct Weighed {
    pub(crate) measure: usize,
    /// In the measure's unit: the wanted part, or the whole of a record that is not wanted.
    pub(crate) period: u64,
    /// The same as time; 0 if the event measures none.
    pub(crate) duration_ns: u64,
}

impl Measure {
    /// The unit of profiles whose periods are numbers of samples already, such as folded text.
    pub const SAMPLES: &str = "samples";

    /// The name to show, such as `cycles` or `cpu-clock+off-cpu`.
    pub fn name(&self) -> String {
        if self.events.is_empty() { self.key.clone() } else { self.events.join("+") }
    }

    /// The period of the mean sample on a CPU. No filter changes it.
    pub fn mean_period(&self) -> f64 {
        if self.unit == Self::SAMPLES {
            1.0
        } else if self.on_cpu.period == 0 {
            self.nominal_period.max(1) as f64
        } else {
            self.on_cpu.period as f64 / self.on_cpu.samples as f64
        }
    }

    /// The period of the sample that a random unit of weight on a CPU belongs to, which is what the
    /// variance of a sum follows. A thread's first, tiny periods of cycles do not lower it.
    pub fn typical_period(&self) -> f64 {
        if self.unit == Self::SAMPLES || self.on_cpu.period == 0 {
            return self.mean_period();
        }
        self.on_cpu.squared_period / self.on_cpu.period as f64
    }

    /// The time between such samples, if the measure is a clock or cycles.
    pub fn interval_ns(&self) -> Option<f64> {
        let is_clock = self.counts_cpu_time || self.unit == Event::NANOSECONDS;
        is_clock.then(|| self.typical_period() / self.units_per_ns())
    }

    /// Whether a sample, a gap or a loss of it passed the filter.
    pub fn is_shown(&self) -> bool {
        self.shown_period > 0 || self.lost > 0
    }

    /// Whether it is in cycles, whose hits also have a duration.
    pub fn is_timed_cycles(&self) -> bool {
        self.counts_cpu_time && self.unit != Event::NANOSECONDS
    }

    /// The time that `lost_period` stands for, if the measure is a clock or cycles.
    pub fn lost_ns(&self) -> u64 {
        (self.lost_period as f64 / self.units_per_ns()) as u64
    }

    /// Whether it is the time of the recordings' main clocks, and of their waits.
    pub fn is_time(&self) -> bool {
        self.counts_cpu_time && self.unit == Event::NANOSECONDS
    }

    /// Settles what has to wait until every recording is read.
    pub(crate) fn finish(&mut self) {
        let count = std::mem::take(&mut self.unweighed_lost);
        self.weigh_loss(count, self.mean_period());
    }

    fn weigh_loss(&mut self, count: u64, period: f64) {
        let weight = ((count as f64 * period).round() as u64).max(count.min(1));
        self.lost_period = self.lost_period.saturating_add(weight);
    }

    /// For a measure of time or cycles: its units in a nanosecond, as measured so far.
    fn units_per_ns(&self) -> f64 {
        match self.on_cpu {
            _ if self.unit == Event::NANOSECONDS => 1.0,
            Sums { period, time_ns: time @ LEAST_MEASURED_NS.., .. } => period as f64 / time as f64,
            _ => ASSUMED_GIGAHERTZ,
        }
    }

    fn of_time(&self, ns: u64) -> u64 {
        match self.unit == Event::NANOSECONDS {
            true => ns,
            false => (ns as f64 * self.units_per_ns()).round() as u64,
        }
    }
}

/// How the samples of one event of the current stream enter a measure.
#[derive(Clone, Copy, Default)]
struct Route {
    measure: usize,
    is_converted: bool,
    reports_gaps: bool,
    samples: u64,
    period: u64,
    lost: u64,
}

/// Keeps a list of measures up to date with the current stream.
#[derive(Default)]
pub(crate) struct Scales {
    routes: Vec<Option<Route>>,
    /// The field that hits are weighed by, and where each event of the current stream has it.
    weight: Option<String>,
    weight_fields: Vec<Option<Field>>,
}

impl Scales {
    pub(crate) fn new(weight: Option<String>) -> Self {
        Self { weight, ..Self::default() }
    }

    /// What a hit weighs by the chosen field, if its event has that. Nothing weighs less than 0.
    pub(crate) fn field_weight(&self, sample: &Sample) -> Option<u64> {
        let field = self.weight_fields[sample.event as usize].as_ref()?;
        let value = field.read(&sample.fields).and_then(|value| value.as_integer());
        Some(u64::try_from(value.unwrap_or(0)).unwrap_or(0).saturating_mul(sample.period))
    }

    /// Finds or adds the measure of each event. Internal events have none.
    pub(crate) fn start(&mut self, header: &Header, wanted: &[bool], measures: &mut Vec<Measure>) {
        let field = |event: &Event| event.field(self.weight.as_deref()?).cloned();
        self.weight_fields = header.events.iter().map(field).collect();
        let events = || header.events.iter().zip(wanted).filter(|(event, _)| !event.internal);
        let is_wait = |event: &Event| event.kind() == EventKind::OffCpu;
        let clocks = || events().filter(|(event, _)| event.is_cpu_clock());
        let clock = clocks().find(|(_, wanted)| **wanted).or(clocks().next()).map(|(e, _)| e);
        let has_waits = events().any(|(event, wanted)| is_wait(event) && *wanted);
        let clock_measure = clock.map(|clock| {
            let is_elsewhere = |m: &Measure| events().all(|(e, _)| is_wait(e) || e.name != m.key);
            let stands_in = |m: &Measure| m.counts_cpu_time && m.period > 0 && is_elsewhere(m);
            let known = measures.iter().position(|measure| measure.key == clock.name);
            known.or_else(|| measures.iter().position(stands_in)).unwrap_or_else(|| {
                let unit = if has_waits { Event::NANOSECONDS } else { &clock.unit };
                measures.push(Measure { counts_cpu_time: true, ..new_measure(clock, unit) });
                measures.len() - 1
            })
        });
        let route = |(event, &wanted): (&Event, &bool)| {
            let joins =
                clock.is_some_and(|c| c.counter() == event.counter()) || is_wait(event) && wanted;
            let index = match clock_measure {
                _ if event.internal => return None,
                Some(index) if joins => index,
                _ => own_measure(event, field(event).map(|it| it.name).as_deref(), measures),
            };
            let measure = &mut measures[index];
            measure.has_waits |= wanted && is_wait(event);
            measure.is_exact &= event.records_every_hit();
            if wanted && !measure.events.contains(&event.name) {
                measure.events.push(event.name.clone());
            }
            let is_converted = measure.unit != event.unit && !measure.is_field;
            Some(Route {
                measure: index,
                is_converted,
                reports_gaps: event.reports_gaps,
                ..Route::default()
            })
        };
        self.routes = header.events.iter().zip(wanted).map(route).collect();
    }

    /// Enters a sample or gap that stands for `time_ns`, and of whose period `shown` is wanted.
    pub(crate) fn enter(
        &mut self,
        sample: &Sample,
        time_ns: Option<u64>,
        shown: Option<u64>,
        measures: &mut [Measure],
    ) -> Option<Weighed> {
        let by_field = self.field_weight(sample);
        let route = self.routes[sample.event as usize].as_mut()?;
        let measure = &mut measures[route.measure];
        let is_converted = route.is_converted || sample.is_gap();
        let weigh = |part: u64| {
            // Only a record whose period is time can be wanted in part.
            let time_ns =
                time_ns.map(|whole_ns| if part == sample.period { whole_ns } else { part });
            let period = time_ns.filter(|_| is_converted).map_or(part, |ns| measure.of_time(ns));
            Weighed {
                measure: route.measure,
                period: by_field.unwrap_or(period.max(1)),
                duration_ns: time_ns.unwrap_or(0),
            }
        };
        let (whole, shown) = (weigh(sample.period), shown.map(weigh));
        let count = u64::from(!sample.is_gap());
        measure.samples += count;
        measure.period = measure.period.saturating_add(whole.period);
        if let Some(shown) = shown {
            measure.shown_samples += count;
            measure.shown_period = measure.shown_period.saturating_add(shown.period);
        }
        if sample.is_gap() {
            measure.has_gaps = true;
            return shown.or(Some(whole));
        }
        route.samples += 1;
        route.period = route.period.saturating_add(whole.period);
        if sample.state() == State::Cpu {
            measure.on_cpu.samples += 1;
            measure.on_cpu.period += u128::from(whole.period);
            measure.on_cpu.squared_period += (whole.period as f64).powi(2);
            measure.on_cpu.time_ns += u128::from(whole.duration_ns);
        }
        shown.or(Some(whole))
    }

    pub(crate) fn lose(&mut self, event: u32, count: u64) {
        if let Some(route) = &mut self.routes[event as usize] {
            route.lost = route.lost.saturating_add(count);
        }
    }

    /// Ends a stream. Each lost sample is taken to be like the mean one of its event there.
    pub(crate) fn end(&mut self, measures: &mut [Measure]) {
        for route in self.routes.drain(..).flatten() {
            let measure = &mut measures[route.measure];
            measure.lost = measure.lost.saturating_add(route.lost);
            if route.reports_gaps {
                continue;
            } else if route.samples == 0 || measure.unit == Measure::SAMPLES {
                measure.unweighed_lost = measure.unweighed_lost.saturating_add(route.lost);
            } else {
                measure.weigh_loss(route.lost, route.period as f64 / route.samples as f64);
            }
        }
    }
}

fn own_measure(event: &Event, field: Option<&str>, measures: &mut Vec<Measure>) -> usize {
    let unit = field.unwrap_or(&event.unit);
    let known = measures.iter().position(|m| m.key == event.name && m.unit == unit);
    known.unwrap_or_else(|| {
        let (counts_cpu_time, is_field) = (event.kind() == EventKind::OffCpu, field.is_some());
        measures.push(Measure { counts_cpu_time, is_field, ..new_measure(event, unit) });
        measures.len() - 1
    })
}

fn new_measure(event: &Event, unit: &str) -> Measure {
    let nominal_period = match 1_000_000_000u64.checked_div(event.frequency) {
        Some(ns) if unit == Event::NANOSECONDS => ns,
        Some(ns) if unit == Event::CYCLES => (ns as f64 * ASSUMED_GIGAHERTZ) as u64,
        None if unit != event.unit => event.nominal_time_ns().unwrap_or(DEFAULT_PERIOD_NS),
        _ if event.kind() == EventKind::OffCpu => DEFAULT_PERIOD_NS,
        _ => event.period,
    };
    let (key, unit) = (event.name.clone(), unit.to_owned());
    Measure { key, unit, nominal_period, is_exact: true, ..Measure::default() }
}
