//! Writes named streams for the importers, which know names and not numbers.

use std::io::{self, Write};

use perfpipe_formats::named::{
    Frame, FrameId, Location, Mode, ModuleKind, Sample, StackEnd, Thread, ThreadId, Writer,
};
use perfpipe_formats::{End, Header, Ledger, Lost, Notice};
use perfpipe_profile::{Marker, Measure};
use rustc_hash::FxHashMap;

/// Formats without single samples give a count for each stack. Up to this many in all become one
/// record each, so that every ledger and statistic sees the true number.
pub(crate) const EXPANDED_SAMPLES: u64 = 5_000_000;

/// A series of streams in one output.
pub(crate) struct Builder<W> {
    output: Option<W>,
    stream: Option<Stream<W>>,
    ledger: Ledger,
}

/// The stream that is being written.
pub(crate) struct Stream<W> {
    pub(crate) writer: Writer<W>,
    /// The time of the latest record, which ends a stream that does not say when it ends.
    pub(crate) latest_ns: u64,
    frames: FxHashMap<Frame, FrameId>,
}

impl<W: Write> Builder<W> {
    pub(crate) fn new(output: W) -> Self {
        Self { output: Some(output), stream: None, ledger: Ledger::default() }
    }

    /// The open stream, if there is one.
    pub(crate) fn stream(&mut self) -> Option<&mut Stream<W>> {
        self.stream.as_mut()
    }

    /// Ends the open stream as a whole one, and begins another.
    pub(crate) fn begin(&mut self, header: &Header) -> io::Result<&mut Stream<W>> {
        self.cut(String::new())?;
        let writer = Writer::new(self.output.take().ok_or(io::ErrorKind::NotConnected)?, header)?;
        let stream = Stream { writer, latest_ns: header.start_ns, frames: FxHashMap::default() };
        Ok(self.stream.insert(stream))
    }

    /// Ends the open stream, if there is one.
    pub(crate) fn end(&mut self, end: &End) -> io::Result<()> {
        if let Some(stream) = self.stream.take() {
            let (output, ledger) = stream.writer.finish(end)?;
            self.output = Some(output);
            self.ledger.merge(&ledger);
        }
        Ok(())
    }

    /// Ends the open stream at its latest record: as cut, unless `cause` is empty.
    pub(crate) fn cut(&mut self, cause: String) -> io::Result<()> {
        let time_ns = self.stream.as_ref().map_or(0, |stream| stream.latest_ns);
        self.end(&End { time_ns, cut: cause, command_status: None })
    }

    /// The same, with the ledger of all streams. A cut between two streams gets an empty one to
    /// carry it.
    pub(crate) fn finish(mut self, cause: String) -> io::Result<Ledger> {
        if !cause.is_empty() && self.stream.is_none() && self.ledger.streams > 0 {
            self.begin(&Header::default())?;
        }
        self.cut(cause).map(|()| self.ledger)
    }
}

impl<W: Write> Stream<W> {
    /// The number of `frame`, which is defined only once.
    pub(crate) fn frame(&mut self, frame: Frame) -> io::Result<FrameId> {
        if let Some(&id) = self.frames.get(&frame) {
            return Ok(id);
        }
        let id = self.writer.frame(frame.clone())?;
        self.frames.insert(frame, id);
        Ok(id)
    }

    pub(crate) fn location(&mut self, name: &str, file: &str, line: u32) -> io::Result<Location> {
        Ok(Location { function: self.writer.string(name)?, file: self.writer.string(file)?, line })
    }

    /// The number of `thread` with its own name and its process's; 0 if nothing is known of it.
    pub(crate) fn thread(&mut self, thread: Thread, names: [&str; 2]) -> io::Result<ThreadId> {
        let (name, process_name) = (self.writer.string(names[0])?, self.writer.string(names[1])?);
        let thread = Thread { name, process_name, ..thread };
        if thread == Thread::default() { Ok(0) } else { self.writer.thread(thread) }
    }

    pub(crate) fn note(&mut self, text: impl Into<String>) -> io::Result<()> {
        self.writer.notice(&Notice { text: text.into() })
    }

    /// Adds `count` samples like `sample`, which share its period. Markers among `frames`
    /// (outermost first) become again what they stand for. `[lost]` is a count of lost samples if
    /// it has one and no thread, and otherwise a gap.
    pub(crate) fn add_counted(
        &mut self,
        mut sample: Sample,
        mut frames: &[FrameId],
        count: u64,
    ) -> io::Result<()> {
        let tables = self.writer.tables();
        let marker =
            |id: &FrameId| Marker::named(tables.string(tables.frame(*id).locations[0].function));
        let leaf = frames.last().and_then(marker);
        if leaf == Some(Marker::Lost) && frames.len() == 1 && sample.thread == 0 && count > 0 {
            let is_counted = tables.event(sample.event).unit == Measure::SAMPLES;
            let count = if is_counted { sample.period } else { count };
            return self.writer.lost(&Lost { event: sample.event, count, ..Lost::default() });
        }
        if frames.first().and_then(marker) == Some(Marker::Truncated) {
            sample.set_end(StackEnd::Unknown);
            frames = &frames[1..];
        }
        if let Some((last, rest)) = frames.split_last() {
            if let Some(gap) = leaf.and_then(Marker::gap) {
                sample.set_gap(gap);
                sample.stack = self.writer.stack(0, rest)?;
                return self.writer.sample(&sample);
            } else if let Some(state) = leaf.and_then(Marker::wait) {
                sample.set_mode(Mode::Kernel);
                sample.set_state(state);
                frames = rest;
            } else if leaf == Some(Marker::Guest) {
                sample.set_mode(Mode::Guest);
                frames = rest;
            } else if tables.frame_kind(*last) == ModuleKind::Kernel {
                sample.set_mode(Mode::Kernel);
            }
        }
        sample.stack = self.writer.stack(0, frames)?;
        let (period, count) = (sample.period, count.clamp(1, sample.period.max(1)));
        (0..count).try_for_each(|index| {
            sample.period = period / count + u64::from(index < period % count);
            self.writer.sample(&sample)
        })
    }
}
