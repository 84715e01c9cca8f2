//! Makes named streams whose contents are known exactly.

use perfpipe_formats::named::{Frame, Location, Module, Sample, Thread, Writer};
use perfpipe_formats::{End, Event, Header, Lost};

/// A recording with the events `cpu-clock` and `page-faults`. Its samples follow one another.
pub(crate) struct Recording {
    writer: Writer<Vec<u8>>,
    period_ns: u64,
    time_ns: u64,
}

impl Recording {
    pub(crate) fn new(frequency: u64) -> Self {
        Self::begun_at(0, frequency)
    }

    pub(crate) fn begun_at(second: u64, frequency: u64) -> Self {
        let event = |name: &str, unit: &str| Event {
            name: name.into(),
            unit: unit.into(),
            ..Event::default()
        };
        let events = vec![
            Event { frequency, ..event("cpu-clock", Event::NANOSECONDS) },
            Event { period: 1, ..event("page-faults", Event::EVENTS) },
        ];
        let header = Header { events, wall_start_ns: second * 1_000_000_000, ..Header::default() };
        let writer = Writer::new(Vec::new(), &header).unwrap();
        Self { writer, period_ns: 1_000_000_000 / frequency, time_ns: 0 }
    }

    /// Adds samples of the clock. `stack` is a thread and its frames, joined by `;`.
    pub(crate) fn busy(self, stack: &str, samples: u64) -> Self {
        let period = self.period_ns;
        self.add(stack, samples, Sample { period, ..Sample::default() }, period)
    }

    pub(crate) fn faults(self, stack: &str, count: u64) -> Self {
        self.add(stack, count, Sample { event: 1, period: 1, ..Sample::default() }, 0)
    }

    pub(crate) fn lose(mut self, count: u64) -> Self {
        self.writer.lost(&Lost { count, ..Lost::default() }).unwrap();
        self
    }

    pub(crate) fn bytes(self) -> Vec<u8> {
        self.writer.finish(&End { time_ns: self.time_ns, ..End::default() }).unwrap().0
    }

    /// The stream of a command that took this many milliseconds.
    pub(crate) fn of_command(self, ms: u64) -> Vec<u8> {
        let end = End { time_ns: ms * 1_000_000, command_status: Some(0), ..End::default() };
        self.writer.finish(&end).unwrap().0
    }

    fn add(mut self, stack: &str, count: u64, mut sample: Sample, step_ns: u64) -> Self {
        let writer = &mut self.writer;
        let module = Module { name: writer.string("app").unwrap(), ..Module::default() };
        let module = writer.module(&module).unwrap();
        let names: Vec<_> = stack.split(';').map(|name| writer.string(name).unwrap()).collect();
        sample.thread = writer.thread(Thread { name: names[0], ..Thread::default() }).unwrap();
        for &function in &names[1..] {
            let locations = vec![Location { function, ..Location::default() }];
            let frame = writer.frame(Frame { module, locations, ..Frame::default() }).unwrap();
            sample.stack = writer.stack(sample.stack, &[frame]).unwrap();
        }
        for _ in 0..count {
            sample.time_ns = self.time_ns;
            writer.sample(&sample).unwrap();
            self.time_ns += step_ns;
        }
        self
    }
}
