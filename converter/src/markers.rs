//! Turns probes, system calls and waits into the markers of a timeline.

use std::fmt::Write;

use perfpipe_formats::named::{Sample, State, Tables};
use perfpipe_formats::{Header, syscalls};
use perfpipe_profile::Hit;
use perfpipe_profile::call_events::{
    call_fields, is_paired, is_return, probed_function, syscall_side,
};

use crate::timelines::Timed;

/// How a marker lies in time. The numbers are the Firefox Profiler's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum Phase {
    Instant = 0,
    Interval = 1,
    /// The viewer pairs it with the next `End` of the same name.
    Start = 2,
    End = 3,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct TimeMarker {
    #[prost(enumeration = "Phase", tag = "1")]
    pub(crate) phase: i32,
    #[prost(fixed64, tag = "2")]
    pub(crate) time_ns: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) length_ns: u64,
    #[prost(string, tag = "4")]
    pub(crate) name: String,
    #[prost(string, tag = "5")]
    pub(crate) text: String,
}

impl Timed for TimeMarker {
    fn time_ns(&self) -> u64 {
        self.time_ns
    }
}

#[derive(Default)]
pub(crate) struct MarkerSource {
    /// By event of the current stream.
    phases: Vec<Option<Phase>>,
}

impl MarkerSource {
    pub(crate) fn start(&mut self, header: &Header) {
        let phase = |event| {
            let is_end = syscall_side(event).map(|side| side.0).or(is_return(event))?;
            Some(match (is_paired(event, &header.events), is_end) {
                (false, _) => Phase::Instant,
                (true, false) => Phase::Start,
                (true, true) => Phase::End,
            })
        };
        self.phases = header.events.iter().map(phase).collect();
    }

    /// The marker of a hit at `time_ns`, if it has one.
    pub(crate) fn of(&self, hit: Hit<'_>, time_ns: u64, tables: &Tables) -> Option<TimeMarker> {
        let sample = hit.sample;
        let (phase, name, text) = match sample.state() {
            _ if sample.is_gap() => return None,
            State::Cpu => {
                let phase = self.phases[sample.event as usize]?;
                let (name, text) = describe_call(sample, tables)?;
                (phase, name, text)
            }
            State::Runnable => (Phase::Interval, "runnable", String::new()),
            State::Blocked => (Phase::Interval, "blocked", describe_sleep(sample, tables)),
            State::OffCpu => (Phase::Interval, "off-cpu", describe_sleep(sample, tables)),
        };
        let (name, text) = (name.to_owned(), text.trim().to_owned());
        let length_ns = if phase == Phase::Interval { sample.period } else { 0 };
        Some(TimeMarker { phase: phase.into(), time_ns, length_ns, name, text })
    }
}

fn describe_call<'a>(sample: &Sample, tables: &'a Tables) -> Option<(&'a str, String)> {
    let event = tables.event(sample.event);
    let name = match syscall_side(event) {
        Some((_, "")) => {
            let number = event.field("id")?.read(&sample.fields)?.as_integer()?;
            let name =
                syscalls::name(tables.header().architecture(), sample.is_32_bit, number as i64);
            name.unwrap_or("system call")
        }
        Some((_, call)) => call,
        None => probed_function(&event.probe),
    };
    let mut text = String::new();
    for field in call_fields(event) {
        field
            .read(&sample.fields)
            .into_iter()
            .for_each(|it| _ = write!(text, "{}={it} ", field.name));
    }
    Some((name, text))
}

fn describe_sleep(sample: &Sample, tables: &Tables) -> String {
    let what = format!("{} {}", sample.reason().name(), tables.string(sample.object));
    match sample.waker {
        Some(it) => {
            format!("{}, woken by {}", what.trim(), it.kind().describe(tables.string(it.name)))
        }
        None => what,
    }
}
