//! Writes named streams whose every sample is chosen by the test.

use std::collections::HashMap;

use perfpipe_formats::named::{
    Frame, FrameId, Location, Mode, Module, ModuleKind, Sample, Thread, Writer,
};
use perfpipe_formats::{End, Event, EventKind, Field, FieldKind, Header};

use crate::support::Scratch;

const MILLISECOND: u64 = 1_000_000;

pub(crate) fn clock(frequency: u64) -> Event {
    Event {
        name: "cpu-clock".into(),
        unit: Event::NANOSECONDS.into(),
        frequency,
        ..Event::default()
    }
}

/// An event that records every hit, and whose fields are signed 64-bit numbers.
pub(crate) fn traced(name: &str, kind: EventKind, fields: &[&str]) -> Event {
    let field = |(index, name): (u32, &&str)| Field {
        name: (*name).into(),
        offset: 8 * index,
        size: 8,
        kind: FieldKind::Signed.into(),
        ..Field::default()
    };
    Event {
        name: name.into(),
        kind: kind.into(),
        unit: Event::EVENTS.into(),
        period: 1,
        fields: (0..).zip(fields).map(field).collect(),
        ..Event::default()
    }
}

/// A hit of such an event.
pub(crate) fn hit(event: u32, time_ns: u64, fields: &[i64]) -> Sample {
    let fields = fields.iter().flat_map(|field| field.to_le_bytes()).collect();
    Sample { event, time_ns, period: 1, fields, ..Sample::default() }
}

pub(crate) struct Stream {
    pub(crate) writer: Writer<Vec<u8>>,
    frames: HashMap<String, FrameId>,
}

impl Stream {
    pub(crate) fn new(events: impl Into<Vec<Event>>) -> Self {
        Self::on("alpha", "x86_64", events)
    }

    pub(crate) fn on(host: &str, arch: &str, events: impl Into<Vec<Event>>) -> Self {
        let (host, arch, events) = (host.into(), arch.into(), events.into());
        let header = Header { host, arch, events, ..Header::default() };
        Self { writer: Writer::new(Vec::new(), &header).unwrap(), frames: HashMap::new() }
    }

    /// Adds `count` samples of a millisecond each in the process `app`.
    pub(crate) fn burn(&mut self, count: usize, stack: &str) -> &mut Self {
        let mode = if stack.contains("sys_") { Mode::Kernel } else { Mode::User };
        let sample = Sample { period: MILLISECOND, mode: mode.into(), ..Sample::default() };
        self.add(count, ("app", 1), stack, sample)
    }

    /// Adds copies of `sample`. In `stack`, a function that starts with `sys_` is in the kernel,
    /// one with `lib_` in a library, and one with `?` has no symbol.
    pub(crate) fn add(
        &mut self,
        count: usize,
        (name, tid): (&str, u32),
        stack: &str,
        sample: Sample,
    ) -> &mut Self {
        let names = stack.split(';').filter(|name| !name.is_empty());
        let frames: Vec<_> = names.map(|name| self.frame(name)).collect();
        let stack = self.writer.stack(0, &frames).unwrap();
        let name = self.writer.string(name).unwrap();
        let thread =
            Thread { pid: tid.div_ceil(10), tid, name, process_name: name, ..Thread::default() };
        let sample = Sample { stack, thread: self.writer.thread(thread).unwrap(), ..sample };
        (0..count).for_each(|_| self.writer.sample(&sample).unwrap());
        self
    }

    /// Drops the stream's definitions.
    pub(crate) fn reset(&mut self) -> &mut Self {
        self.frames.clear();
        self.writer.reset().unwrap();
        self
    }

    pub(crate) fn save(self, scratch: &Scratch, name: &str) {
        scratch.write(name, self.writer.finish(&End::default()).unwrap().0);
    }

    fn frame(&mut self, function: &str) -> FrameId {
        *self.frames.entry(function.to_owned()).or_insert_with(|| {
            let (module, kind) = match function.split_once('_') {
                Some(("sys", _)) => ("[kernel]", ModuleKind::Kernel),
                Some(("lib", _)) => ("lib.so", ModuleKind::User),
                _ => ("app", ModuleKind::User),
            };
            let name = self.writer.string(module).unwrap();
            let module = Module { name, kind: kind.into(), ..Module::default() };
            let module = self.writer.module(&module).unwrap();
            let unnamed = function.starts_with('?');
            let function = self.writer.string(function).unwrap();
            let locations = vec![Location { function, ..Location::default() }];
            self.writer.frame(Frame { module, locations, unnamed, ..Frame::default() }).unwrap()
        })
    }
}
