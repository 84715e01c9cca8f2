//! Writes the critical path as a named stream.

use std::io::{self, Write};

use perfpipe_formats::named::{
    Frame, FrameId, Gap, Location, Mode, Module, Sample, StackEnd, StackId, State, Thread, Writer,
};
use perfpipe_formats::{End, Event, EventKind, Header};
use perfpipe_profile::{CallTree, FrameKind, LabelId, Marker, NodeId};
use rustc_hash::FxHashMap;

use super::{Part, Path};
use crate::views::Unanswerable;

/// The definitions that the stream has for the labels and nodes of a tree.
struct Definitions<'a, W> {
    tree: &'a CallTree,
    writer: Writer<W>,
    frames: FxHashMap<LabelId, FrameId>,
    stacks: FxHashMap<NodeId, (StackId, StackEnd)>,
}

impl<W: Write> Definitions<'_, W> {
    fn stack(&mut self, node: NodeId) -> io::Result<(StackId, StackEnd)> {
        if let Some(&known) = self.stacks.get(&node) {
            return Ok(known);
        }
        let (mut frames, mut end) = (Vec::new(), StackEnd::Root);
        for node in self.tree.ancestry(node) {
            let frame = self.tree.label_of(node).frame();
            let FrameKind::Code(kind) = frame.kind else {
                end = if frame.kind.marker() == Some(Marker::Truncated) {
                    StackEnd::Unknown
                } else {
                    end
                };
                continue;
            };
            let label = self.tree.label_id(node);
            if !self.frames.contains_key(&label) {
                let writer = &mut self.writer;
                let module = Module {
                    name: writer.string(frame.module)?,
                    kind: kind.into(),
                    ..Module::default()
                };
                let (function, file) = (writer.string(frame.function)?, writer.string(frame.file)?);
                let defined = Frame {
                    module: writer.module(&module)?,
                    locations: vec![Location { function, file, line: frame.line }],
                    unnamed: frame.unnamed,
                    ..Frame::default()
                };
                self.frames.insert(label, writer.frame(defined)?);
            }
            frames.push(self.frames[&label]);
        }
        frames.reverse();
        let stack = (self.writer.stack(0, &frames)?, end);
        self.stacks.insert(node, stack);
        Ok(stack)
    }
}

impl Path {
    /// Writes the path with its stacks, for the other tools to draw.
    pub fn write_stream(&self, output: impl Write) -> Result<io::Result<()>, Unanswerable> {
        let (window, parts) = self.parts()?;
        let recorded = self.header.clone().unwrap_or_default();
        let frequency =
            recorded.events.iter().find(|it| it.is_cpu_clock()).map_or(0, |it| it.frequency);
        let event = |name: &str, kind: EventKind, frequency| Event {
            name: name.to_owned(),
            kind: kind.into(),
            unit: Event::NANOSECONDS.to_owned(),
            frequency,
            reports_gaps: true,
            ..Event::default()
        };
        let events = vec![
            event("cpu-clock", EventKind::Counter, frequency),
            event("off-cpu", EventKind::OffCpu, 0),
        ];
        let end = End { time_ns: window.end, ..self.end.clone() };
        Ok(self.write_parts(&Header { events, ..recorded }, &parts, &end, output))
    }

    fn write_parts(
        &self,
        header: &Header,
        parts: &[Part],
        end: &End,
        output: impl Write,
    ) -> io::Result<()> {
        let (frames, stacks) = Default::default();
        let mut defined =
            Definitions { tree: &self.tree, writer: Writer::new(output, header)?, frames, stacks };
        for &Part { since_ns, length_ns, state, place, is_lost } in parts {
            let (stack, stack_end) = defined.stack(place.node)?;
            let (writer, thread) = (&mut defined.writer, &self.names[place.thread]);
            let thread = Thread {
                pid: thread.pid,
                tid: thread.tid,
                name: writer.string(&thread.name)?,
                process_name: writer.string(&thread.process_name)?,
                ..Thread::default()
            };
            let is_in_kernel = self.tree.label_of(place.node).frame().kind.is_kernel();
            let gap = match (is_lost, place.node) {
                (true, _) => Gap::Lost,
                (false, CallTree::ROOT) => Gap::Unsampled,
                (false, _) => Gap::None,
            };
            let sample = Sample {
                time_ns: since_ns,
                event: (state != State::Cpu).into(),
                thread: writer.thread(thread)?,
                period: length_ns,
                stack,
                mode: if is_in_kernel || state != State::Cpu { Mode::Kernel } else { Mode::User }
                    .into(),
                end: stack_end.into(),
                state: state.into(),
                gap: gap.into(),
                ..Sample::default()
            };
            writer.sample(&sample)?;
        }
        defined.writer.finish(end).map(drop)
    }
}
