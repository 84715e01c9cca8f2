//! Makes up named streams from a short notation.

use perfpipe_formats::named::{
    Frame, FrameId, Location, Module, ModuleKind, Sample, State, Thread, Writer,
};
use perfpipe_formats::{End, Event, EventKind, Field, FieldKind, FieldPlace, Header, Label};

use crate::support::Scratch;

pub(crate) const MS: u64 = 1_000_000;
/// Past 2^53, as on a machine that has been up for months.
pub(crate) const START_NS: u64 = 20_000_000_000_000_001;

pub(crate) fn event(name: &str, unit: &str, frequency: u64) -> Event {
    let period = u64::from(frequency == 0);
    Event { name: name.into(), unit: unit.into(), frequency, period, ..Event::default() }
}

pub(crate) fn clock(frequency: u64) -> Event {
    event("cpu-clock", Event::NANOSECONDS, frequency)
}

pub(crate) fn off_cpu() -> Event {
    Event { kind: EventKind::OffCpu.into(), ..event("off-cpu", Event::NANOSECONDS, 0) }
}

/// An event with the fields that [`read_fields`] gives.
pub(crate) fn read_event() -> Event {
    let field = |name: &str, offset, size, kind: FieldKind, place: FieldPlace| {
        let (name, kind, place) = (name.into(), kind.into(), place.into());
        Field { name, offset, size, kind, place, ..Field::default() }
    };
    let fields = vec![
        field("fd", 0, 4, FieldKind::Signed, FieldPlace::Inline),
        field("buf", 4, 8, FieldKind::Pointer, FieldPlace::Inline),
        field("path", 12, 4, FieldKind::Text, FieldPlace::Absolute),
    ];
    let kind = EventKind::Tracepoint.into();
    Event { fields, kind, ..event("syscalls:sys_enter_read", Event::EVENTS, 0) }
}

pub(crate) fn read_fields(fd: i32, buf: u64, path: &[u8]) -> Vec<u8> {
    [&fd.to_le_bytes()[..], &buf.to_le_bytes(), &[16, 0, path.len() as u8, 0], path].concat()
}

pub(crate) fn wait(state: State, period: u64) -> impl Fn(&mut Sample) {
    move |sample| (sample.event, sample.state, sample.period) = (1, state.into(), period)
}

pub(crate) struct Recording {
    pub(crate) writer: Writer<Vec<u8>>,
    now_ns: u64,
}

impl Recording {
    pub(crate) fn new(events: &[Event]) -> Self {
        Self::on("alpha", "0", events)
    }

    /// On this host, with the label `rank`.
    pub(crate) fn on(host: &str, rank: &str, events: &[Event]) -> Self {
        let header = Header {
            host: host.into(),
            labels: vec![Label { key: "rank".into(), value: rank.into() }],
            command_line: vec!["pcollect".into(), "./app".into()],
            events: events.to_vec(),
            start_ns: START_NS,
            wall_start_ns: 1_800_000_000_123_456_789,
            ..Header::default()
        };
        Self { writer: Writer::new(Vec::new(), &header).unwrap(), now_ns: START_NS }
    }

    /// Adds `count` samples of the first event, a millisecond apart.
    pub(crate) fn add(&mut self, count: u64, stack: &str) -> &mut Self {
        self.add_with(count, stack, |_| {})
    }

    /// `stack` is `thread;outer;inner`. The process is 10, and a thread's id is 7 more than the
    /// length of its name.
    pub(crate) fn add_with(
        &mut self,
        count: u64,
        stack: &str,
        edit: impl Fn(&mut Sample),
    ) -> &mut Self {
        let mut parts = stack.split(';');
        let name = parts.next().unwrap();
        let tid = 7 + name.len() as u32;
        let [name, process_name] = [name, "app"].map(|name| self.writer.string(name).unwrap());
        let thread = self
            .writer
            .thread(Thread { pid: 10, tid, name, process_name, ..Thread::default() })
            .unwrap();
        let frames: Vec<_> = parts.map(|part| self.frame(part)).collect();
        let stack = self.writer.stack(0, &frames).unwrap();
        let period = 1_000_000_000u64.checked_div(self.writer.tables().event(0).frequency);
        for _ in 0..count {
            let (time_ns, period) = (self.now_ns, period.unwrap_or(1));
            let mut sample =
                Sample { time_ns, thread, stack, period, cpu: Some(0), ..Sample::default() };
            edit(&mut sample);
            self.writer.sample(&sample).unwrap();
            self.now_ns += MS;
        }
        self
    }

    /// `text` is `function`, or `function+inlined`, with `@module` if it is not in `app`. A `,`
    /// stands for `;`, and a function's line is the length of its name.
    pub(crate) fn frame(&mut self, text: &str) -> FrameId {
        let (functions, module) = text.split_once('@').unwrap_or((text, "app"));
        let (kind, path) = match module {
            "[kernel]" => (ModuleKind::Kernel, String::new()),
            "[jit]" => (ModuleKind::Jit, String::new()),
            _ => (ModuleKind::User, format!("/opt/{module}")),
        };
        let (name, kind) = (self.writer.string(module).unwrap(), kind.into());
        let module = Module { name, kind, path: path.into(), build_id: vec![0xab, 1] };
        let module = self.writer.module(&module).unwrap();
        let file = self.writer.string("/src/app.c").unwrap();
        let locations = functions.split('+').map(|name| Location {
            function: self.writer.string(&name.replace(',', ";")).unwrap(),
            file,
            line: name.len() as u32,
        });
        let (address, locations) = (text.bytes().map(u64::from).sum(), locations.collect());
        self.writer.frame(Frame { module, address, locations, ..Frame::default() }).unwrap()
    }

    pub(crate) fn save(self, scratch: &Scratch, name: &str) {
        let end = End { time_ns: self.now_ns, command_status: Some(3), ..End::default() };
        scratch.write(name, self.writer.finish(&end).unwrap().0);
    }

    /// A new scratch folder that has this recording as the file `p`.
    pub(crate) fn saved(self) -> Scratch {
        let scratch = Scratch::new();
        self.save(&scratch, "p");
        scratch
    }
}
